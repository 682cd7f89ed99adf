"""Benchmarks, the demo and the speed checks. Run each as ``python -m bench.NAME``."""
