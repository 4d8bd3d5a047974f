"""The (C, Z, Y, X) image container, axis strings and input validation."""
