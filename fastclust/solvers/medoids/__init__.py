"""k-medoids: centres that are rows, under any metric."""
