"""What the plugin reads from napari layers, and the layers that it owns."""
