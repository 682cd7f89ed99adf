"""What makes serving and the silhouette fast, checked by counts that repeat on any machine."""

import contextlib
import pickle
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from bench import datasets
from bench.harness import memory
from fastclust import KMeans, silhouette_score
from fastclust.estimators import watching
from fastclust.evaluation import mean_distances
from fastclust.metrics.prepared.fingerprint import fingerprint_of
from fastclust.metrics.prepared.lanes import Lanes
from fastclust_kernels.runtime.threads import serial
from fastclust_kernels.simd.vector import FAST_PAIRS

METHODS = "predict", "transform", "score", "score_samples", "nearest_centers"
X = datasets.gaussian(1000, 256)


def _python_calls(work):
    """How many Python functions ``work`` calls once it is warm. Each takes about 100 ns."""
    events = []
    work()
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_call_neither_copies_nor_packs_the_centres(form, metric, method):
    call, rows = getattr(KMeans.from_centers(X, metric=metric), method), form(X[:1])
    with serial():  # so that no other twin of a kernel is loaded meanwhile
        call(rows)
        assert memory.allocated(lambda: call(rows)) < X.nbytes / 10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n", [1, 32])
def test_a_few_rows_pass_through_little_python(n, metric, method):
    call = getattr(KMeans.from_centers(X[:100], metric=metric), method)
    assert _python_calls(lambda: call(X[:n])) <= 22


@pytest.mark.skipif(not FAST_PAIRS, reason="This processor gains nothing by 16-bit products.")
def test_a_row_is_compared_with_wide_centres_in_16_bits():
    assert Lanes(X)._for_lists._layout[1].nbytes < 2.1 * X.size


def test_a_frame_of_one_row_is_not_inspected_column_by_column():
    frame = pd.DataFrame(X).add_prefix("x")
    model, row = KMeans.from_centers(frame), frame[:1]
    assert _python_calls(lambda: model.predict(row)) < frame.shape[1] / 2


@pytest.mark.parametrize("protocol", [4, 5])
def test_centres_that_nobody_holds_are_not_hashed(protocol, monkeypatch):
    model, hashed = pickle.loads(pickle.dumps(KMeans.from_centers(X), protocol)), []
    model.predict(X[:1])

    def hash_and_count(array):  # a mock would hold on to the array
        hashed.append(array.shape)
        return fingerprint_of(array)

    monkeypatch.setattr(watching, "fingerprint_of", hash_and_count)
    model.predict(X[:1])
    assert not hashed
    assert model.cluster_centers_.shape == X.shape
    for _ in range(3):
        model.predict(X[:1])
    assert len(hashed) == 1


def test_bulk_predict_keeps_no_bounds():
    rows = datasets.gaussian(1_000_000, 2)
    model = KMeans.from_centers(rows[:50], threshold=1.0)
    with serial():
        model.predict(rows)
        assert memory.allocated(lambda: model.predict(rows)) < 6 * len(rows)  # labels take 4


@contextlib.contextmanager
def _counting_pairs():
    """Collect the size of each table of distances that the silhouette adds up."""
    sizes, add = [], mean_distances.add_both_ways

    def add_and_count(table, *rest):
        sizes.append(table.size)
        add(table, *rest)

    with mock.patch.object(mean_distances, "add_both_ways", add_and_count):
        yield sizes


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_silhouette_of_wide_rows_measures_each_pair_once(form):
    rows = datasets.gaussian(5000, 64)
    rows[rows < 1] = 0
    with _counting_pairs() as sizes:
        silhouette_score(form(rows), np.arange(len(rows)) % 7)
    assert 0.5 < sum(sizes) / len(rows) ** 2 < 0.6


@pytest.mark.parametrize("metric", ["precomputed", "cosine"])
def test_the_silhouette_makes_no_table_where_it_needs_none(metric):
    rows = np.abs(datasets.gaussian(2000, 2000 if metric == "precomputed" else 4))
    np.fill_diagonal(rows, 0)
    labels = np.arange(len(rows)) % 7
    silhouette_score(rows, labels, metric=metric)
    peak = memory.allocated(lambda: silhouette_score(rows, labels, metric=metric))
    assert peak < len(rows) ** 2  # a quarter of the pairs, in float32
