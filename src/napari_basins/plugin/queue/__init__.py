"""Annotating the images of a directory one after another."""
