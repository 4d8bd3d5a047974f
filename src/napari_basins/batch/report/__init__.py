"""The files that cover all images of a batch: measurements, summary and contact sheet."""
