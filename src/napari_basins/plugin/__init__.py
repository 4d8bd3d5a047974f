"""The napari plugin: one module a widget, plus layer access and background work."""
