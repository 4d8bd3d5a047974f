"""The dock widgets. They lay out controls and connect them to commands."""
