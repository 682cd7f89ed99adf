"""Local search on a partition, at a cost for each row that does not grow with k."""
