"""Correction of intensity that varies with position (shading) or with time (bleaching)."""
