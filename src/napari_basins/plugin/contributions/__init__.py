"""The readers, writers and launcher that napari and the command line call."""
