"""k-means under constraints on which rows may share a cluster, and on the clusters' sizes."""
