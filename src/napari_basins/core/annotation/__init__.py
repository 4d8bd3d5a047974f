"""Correcting labels. A tool returns an edit, and an editor applies it. Neither knows a viewer."""
