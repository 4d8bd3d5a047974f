"""One thin module per format. `registry` lists them."""
