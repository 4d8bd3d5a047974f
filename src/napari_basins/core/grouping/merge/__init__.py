"""Agglomerative merging of adjacent basins."""
