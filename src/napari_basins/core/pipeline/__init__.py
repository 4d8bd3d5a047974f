"""Recipes, presets, the stage cache and the fitted model."""
