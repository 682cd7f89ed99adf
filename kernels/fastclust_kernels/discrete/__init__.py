"""Choosing among finitely many candidates: swaps, enumeration, lower bounds and colouring."""
