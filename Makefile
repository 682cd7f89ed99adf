PYTHON ?= python3
BIN := .venv/bin
# Two processes share the compiling. Threads that spin while they wait would starve each other.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

.PHONY: demo test test-bounds lint check-wheel check-installs bench bench-full perf perf-baseline perf-sabotage paper

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that a target installs only what it needs.
.PRECIOUS: .venv/.%
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

demo: .venv/.demo
	$(BIN)/python -m bench.demo

test: .venv/.dev
	$(PYTEST)

# All kernels are compiled again with every index checked.
test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(PYTEST) --ignore tests/project/test_processes.py

check-wheel: .venv/.dev
	UV=$(abspath $(BIN)/uv) PYTHON=$(abspath $(BIN)/python) .ci/check-installs quick

check-installs: .venv/.dev
	UV=$(abspath $(BIN)/uv) .ci/check-installs $(ARGS)

# For example: make bench ARGS="--file rows.csv --clusters 20"
bench: .venv/.cli
	$(BIN)/python -m bench.run $(ARGS)

bench-full: .venv/.cli .venv/.bench
	$(BIN)/python -m bench.run --full $(ARGS)

perf: .venv/.dev
	$(BIN)/python -m pytest -q bench/perf --benchmark-columns=min,median,rounds

perf-baseline: .venv/.dev
	$(BIN)/python -m bench.perf.record

perf-sabotage: .venv/.dev
	$(BIN)/python -m bench.perf.sabotage

paper: .venv/.plot
	$(BIN)/python -m bench.run --only paper --gallery docs/gallery.png $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
