"""Supervised learning on basins: training examples, tree ensembles and the class ensemble."""
