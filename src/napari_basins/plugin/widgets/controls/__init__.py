"""Reusable controls, which know nothing of a session."""
