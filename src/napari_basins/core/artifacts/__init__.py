"""Detection of what is in an image but not in the specimen: padding, overlays and outliers."""
