"""Detection and splitting of nuclei."""
