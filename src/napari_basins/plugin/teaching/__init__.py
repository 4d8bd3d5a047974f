"""Learning from the user: classes from strokes, and boundaries from reviewed labels."""
