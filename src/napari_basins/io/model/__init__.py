"""The `.basins-model` format."""
