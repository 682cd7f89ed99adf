"""Recognising a block that has been computed again, and undoing a change in its rows' order.

The engine keeps bounds, weights and the cut by row number, but Dask does not promise that a
partition's rows come in the same order twice. So rows keep the numbers of their first reading.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import I64, Floats, frozen
from fastclust_kernels.prepare.hashes import U64, hash_rows


class Fingerprint(NamedTuple):
    """What a block held when it was first read."""

    content: int
    """The same for any order of the same rows."""
    order: int
    hashes: U64 | None
    """Of each row, if there was room to keep them. They are needed to restore the order."""


class ReorderedError(ValueError):
    """A block has the same rows in another order, and their first order is not at hand."""


@functools.cache
def _keys(count: int) -> U64:
    return frozen(np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | 1)


def row_hashes(rows: Floats) -> U64:
    """A 64-bit hash of each row's bytes."""
    words, hashes = frozen(rows).view(np.uint32), np.empty(len(rows), np.uint64)
    hash_rows(words, _keys(words.shape[1]), hashes)
    return hashes


def fingerprint(rows: Floats) -> Fingerprint:
    hashes = row_hashes(rows)
    places = np.arange(1, 2 * len(rows), 2, dtype=np.uint64)
    return Fingerprint(int(hashes.sum()), int(hashes @ places), hashes)


def first_order(rows: Floats, first: Fingerprint, start: int) -> I64 | None:
    """The indices that put ``rows`` back in their first order, or None if they are in it."""
    now, where = fingerprint(rows), f"Rows {start} to {start + len(rows) - 1} of X"
    if now.content != first.content:
        raise ValueError(
            f"{where} changed between two passes: Dask computed other values the second time. "
            "Seed any random step, leave the source alone during the fit, or pass X.persist()."
        )
    if now.order == first.order:
        return None
    if first.hashes is None or now.hashes is None:
        raise ReorderedError(
            f"{where} came in another order when Dask computed them again, and could not be "
            "matched with their earlier numbers or weights. Pass X.persist(), or save X first."
        )
    indices = np.empty(len(rows), np.int64)
    indices[np.argsort(first.hashes)] = np.argsort(now.hashes)
    return indices
