"""Kernel k-means, as k-means on coordinates in the kernel's feature space."""
