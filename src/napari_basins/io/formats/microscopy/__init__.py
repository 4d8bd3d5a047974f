"""The open formats of microscopy: TIFF and OME-Zarr."""
