"""How kernels are compiled, stored and launched."""
