"""Hierarchical cluster analysis of basins."""
