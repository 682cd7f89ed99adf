"""Plain NumPy twins of the kernels and solvers, against which the tests compare."""
