"""Union-find, adjacency lists, and the sorting and contraction of edges."""
