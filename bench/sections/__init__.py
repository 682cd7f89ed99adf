"""The sections of ``bench.run``. Each takes its options and yields tables, targets and notes."""
