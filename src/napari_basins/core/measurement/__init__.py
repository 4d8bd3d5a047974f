"""Per-label measurement tables."""
