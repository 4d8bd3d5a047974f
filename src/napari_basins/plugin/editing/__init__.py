"""The commands and mouse tools that change an annotation."""
