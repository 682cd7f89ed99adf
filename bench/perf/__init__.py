"""The speed checks of ``make perf``. docs/speed-checks.md describes them."""
