"""One k-means for each of many groups of rows."""
