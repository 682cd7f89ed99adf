"""Saving fitted models, and loading them again."""
