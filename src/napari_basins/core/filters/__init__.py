"""Normalization, smoothing and reliefs."""
