"""Choosing k centres among candidates: swaps, enumeration and lower bounds."""
