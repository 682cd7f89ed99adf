"""Assigning rows to clusters of limited size: the transportation problem, and its rounding."""
