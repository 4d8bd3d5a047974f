"""Multiclass normalized cuts on basins."""
