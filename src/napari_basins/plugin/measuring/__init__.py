"""Measurement tables, object selections and tracks of an annotation."""
