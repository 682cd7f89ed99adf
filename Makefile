PYTHON ?= python3
BIN := .venv/bin
# Only the command line may set this. Some shells export an ARCH of their own.
ARCH :=
INSTALL = $(BIN)/python -m pip install --disable-pip-version-check $(PIP_OPTIONS)
# Threads that spin while they wait would starve each other.
pytest = OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(1)/python -m pytest -q -n 2 --dist loadfile
PYTEST := $(call pytest,$(BIN))

.PHONY: demo docs compile test test-arm test-windows test-bounds test-scikit-learn lint wheel check-wheel check-newest check-installs bench bench-full perf perf-baseline perf-sabotage paper

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that a target installs only what it needs.
.PRECIOUS: .venv/.%
.venv/.%: pyproject.toml | $(BIN)/python
	FASTCLUST_PRECOMPILE=none $(INSTALL) --quiet --editable '.[$*]'
	touch $@

# pip would spend half its time on bytecode, most of it for modules that are never imported.
.venv/.demo .venv/.dev .venv/.docs: PIP_OPTIONS := --no-compile
unexport PYTHONDONTWRITEBYTECODE

demo: .venv/.demo
	$(BIN)/python -m bench.demo

# Only what has changed is compiled. The targets below share the result.
compile: .venv/.dev
	$(BIN)/fastclust compile

test: compile
	$(PYTEST) -p tests.project.stored_kernels

# .venv/arm/bin/python and .venv/windows/bin/python are emulated, and import this checkout.
.PRECIOUS: .venv/%/ready
.venv/%/ready: .venv/.dev .ci/emulate
	rm -rf $(@D)
	.ci/emulate $* $(@D) --requirements pyproject.toml --extra test
	$(@D)/bin/python -c "import os, sysconfig; \
		open(sysconfig.get_path('purelib') + '/fastclust.pth', 'w').write( \
		os.getcwd() + '\n' + os.path.abspath('kernels'))"
	touch $@

# For example: make test-arm ARGS=tests/solvers. Emulation would compile ten times as slowly.
test-arm: .venv/arm/ready
	$(BIN)/python -c "from fastclust_kernels.runtime.precompile import compile_all, missing; \
		compile_all(missing(all_levels=True, family='aarch64'))"
	$(call pytest,.venv/arm/bin) -p tests.project.stored_kernels $(ARGS)

test-windows: .venv/windows/ready
	.venv/windows/bin/python -m fastclust compile
	$(call pytest,.venv/windows/bin) -p tests.project.stored_kernels $(ARGS)

# scikit-learn's own tests, from the installed package, with our classes in place of its own.
test-scikit-learn: .venv/.dev
	$(BIN)/python -m pytest -p scikit_learn.swap -rfE --import-mode=prepend --pyargs \
		sklearn.cluster.tests.test_k_means sklearn.cluster.tests.test_bisect_k_means \
		sklearn.cluster.tests.test_spectral sklearn.mixture.tests.test_gaussian_mixture

# All kernels are compiled again with every index checked.
test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/fastclust compile
	NUMBA_BOUNDSCHECK=1 $(PYTEST) --ignore tests/project/test_processes.py

# For this Python and .venv's Numba, with every level of this family of processors.
# `make wheel ARCH=aarch64` is for Arm Linux, on any Linux.
wheel: .venv/.dev
	$(if $(ARCH),,$(BIN)/fastclust compile --all-levels)
	FASTCLUST_PRECOMPILE=$(or $(ARCH),all) $(BIN)/python -m hatchling build --target wheel

check-wheel: compile
	.ci/check-installs quick

check-newest: .venv/.dev
	.ci/check-installs newest

check-installs: .venv/.dev
	.ci/check-installs $(ARGS)

# For example: make bench ARGS="--file rows.csv --clusters 20"
bench: .venv/.cli
	$(BIN)/python -m bench.run $(ARGS)

bench-full: .venv/.cli .venv/.bench
	$(BIN)/python -m bench.run --full $(ARGS)

perf: compile
	$(BIN)/python -m pytest -q bench/perf --benchmark-columns=min,median,rounds

perf-baseline: .venv/.dev
	$(BIN)/python -m bench.perf.record

perf-sabotage: compile
	$(BIN)/python -m bench.perf.sabotage

paper: .venv/.plot
	$(BIN)/python -m bench.run --only paper --gallery docs/gallery.png $(ARGS)

# From scratch, since Sphinx warns only about the pages that it reads anew.
docs: .venv/.docs
	rm -rf docs/_build docs/api
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs docs/_build

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
