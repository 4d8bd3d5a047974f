"""Formats whose geometry is in patient coordinates."""
