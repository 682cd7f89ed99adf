"""Neighbour graphs, their embeddings and kernel maps, for the methods that follow shapes."""
