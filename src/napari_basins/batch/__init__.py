"""Many files, many frames, and images larger than memory."""
