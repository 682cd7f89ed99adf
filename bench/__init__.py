"""The benchmarks (``python -m bench.run``), their data, the demo and the speed checks of CI."""
