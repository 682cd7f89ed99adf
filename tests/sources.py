"""Stand-ins for storage, shared by the tests of large data."""

import numpy as np

from fastclust.data.streamed import Streamed


class Sliceable:
    """Gives runs of rows and nothing else, and records each run."""

    def __init__(self, X, chunk_rows=None):
        self._X, self.shape, self.dtype = X, X.shape, X.dtype
        self.chunks = chunk_rows and (chunk_rows, X.shape[1])
        self.reads = []

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        self.reads.append((rows.start, rows.stop))
        return self._X[rows].copy()

    @property
    def passes(self):
        return sum(stop - start for start, stop in self.reads) / self.shape[0]


def in_blocks(X, rows, weights=None, report_rows=None, remembers=True):
    data = Streamed(Sliceable(X), rows)
    if weights is not None:
        data.weights = np.array(weights, np.float64)
        data.weights.flags.writeable = False
    data.report_rows = data.report_rows if report_rows is None else report_rows
    if not remembers:
        data._allowance = 0.0
    return data


def mapped(path, X):
    np.save(path, X)
    return np.load(path, mmap_mode="r")


def assert_same_fit(model, reference):
    np.testing.assert_array_equal(np.asarray(model.labels_), reference.labels_)
    np.testing.assert_allclose(model.inertia_, reference.inertia_, rtol=1e-9)
    np.testing.assert_allclose(model.threshold_, reference.threshold_, rtol=1e-7)
    np.testing.assert_allclose(model.cluster_centers_, reference.cluster_centers_, atol=1e-7)
