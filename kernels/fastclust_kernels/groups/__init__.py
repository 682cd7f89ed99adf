"""Many small clusterings, with a job for each group of rows."""
