"""The `.basins` workspace format."""
