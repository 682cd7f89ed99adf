import numpy as np
import pytest
from hypothesis import settings

from bench.datasets import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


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
