"""Descriptors of basins and of their boundaries."""
