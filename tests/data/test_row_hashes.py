"""The hashes by which a block's rows are known in another order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclust.data.dask.order import fingerprint, first_order, row_hashes
from fastclust_kernels.arrays import frozen
from fastclust_kernels.prepare.hashes import hash_rows


@pytest.mark.parametrize("width", [1, 3, 8, 37])
def test_the_kernel_matches_numpy(width):
    rng = np.random.default_rng(width)
    words = frozen(rng.integers(2**32, size=(50, width), dtype=np.uint32))
    keys, found = frozen(rng.integers(2**64, size=width, dtype=np.uint64)), np.empty(50, np.uint64)
    hash_rows(words, keys, found)
    x = (words ^ (words >> 16)).astype(np.uint64) @ keys
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    assert_array_equal(found, x ^ (x >> 31))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_small_whole_numbers_do_not_collide(dtype):
    rows = (np.indices((9,) * 6).reshape(6, -1).T - 4).astype(dtype)
    assert len(np.unique(row_hashes(rows))) == len(rows)


def test_the_first_order_is_restored_among_duplicates():
    rng = np.random.default_rng(0)
    rows = rng.integers(4, size=(500, 2)).astype(float)
    moved, first = rng.permutation(rows), fingerprint(rows)
    assert first_order(rows.copy(), first, 0) is None
    assert_array_equal(moved[first_order(moved, first, 0)], rows)
