"""Clustering with outliers."""
