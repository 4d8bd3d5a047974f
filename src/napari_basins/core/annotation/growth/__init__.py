"""Growing objects from seeds on the basin graph."""
