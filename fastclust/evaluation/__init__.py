"""Judging a clustering: its cost, its scores, a lower bound, and the choice of k and m."""
