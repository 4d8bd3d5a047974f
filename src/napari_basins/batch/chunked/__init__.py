"""Segmentation of images larger than memory, as Dask graphs."""
