"""Arrays in, arrays out: one module a stage."""
