"""The watershed transform and the merging of shallow basins."""
