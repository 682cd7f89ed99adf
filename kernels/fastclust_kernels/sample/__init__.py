"""Drawing rows in proportion to their cost."""
