"""Nearest neighbours and sparse graphs, for the methods that follow shapes."""
