"""The default solver for free centres."""
