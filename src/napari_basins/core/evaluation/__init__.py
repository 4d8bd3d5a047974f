"""Unsupervised quality measures and scores against ground truth."""
