"""Annotating a directory of images, and using the annotations to train other tools."""
