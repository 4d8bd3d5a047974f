"""The state of each image in a viewer. Nothing here knows Qt."""
