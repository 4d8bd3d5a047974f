"""Saving documents as workspaces, and restoring them."""
