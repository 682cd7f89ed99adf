"""The back ends that run Numba kernels: dense rows, sparse rows, and any metric."""
