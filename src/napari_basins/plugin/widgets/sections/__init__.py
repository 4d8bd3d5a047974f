"""The parts that docks are assembled from, one module a feature."""
