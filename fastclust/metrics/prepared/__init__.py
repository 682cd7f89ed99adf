"""Fitted centres, laid out once for all the questions that new rows will ask of them."""
