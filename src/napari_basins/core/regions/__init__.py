"""Label arrays: look-up tables, bounding boxes, statistics and adjacency."""
