"""The inner loops of the searches for better centres."""
