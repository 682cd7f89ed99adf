"""Moving the centres: cluster sums, single-row moves and soft shares."""
