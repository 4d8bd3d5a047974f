"""Linking of objects across the frames of a time series."""
