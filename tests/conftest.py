import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

from bench.datasets import SHARED
from fastclust.engine import condensing
from fastclust_kernels.runtime import threads

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _idle_machine(monkeypatch):
    """Tests run beside each other, and must use the parallel kernels all the same."""
    monkeypatch.setattr(threads._Process, "load", SimpleNamespace(free_cores=lambda: sys.maxsize))


@pytest.fixture
def nothing_is_held(monkeypatch):
    """Small inputs stay in the form that they come in, as large ones do."""
    monkeypatch.setattr(condensing, "_SMALL_COPY", 0)


@pytest.fixture
def three_groups():
    """100 unit-normal points around each of (0, 0), (10, 0) and (0, 10), in that order."""
    centers = np.repeat([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0]], 100, axis=0)
    return centers + np.random.default_rng(0).normal(size=(300, 2))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED.is_dir():
        pytest.skip("the public benchmark sets are not in ../shared/data")
    return SHARED
