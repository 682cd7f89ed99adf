"""Spectral clustering: a neighbour graph, its embedding, and normalised cuts of it."""
