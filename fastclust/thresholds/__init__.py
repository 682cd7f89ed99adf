"""The score beyond which a fitted model gives a new row the label -1."""
