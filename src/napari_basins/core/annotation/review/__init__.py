"""Guided review: suggested merges and splits, and the user's answers to them."""
