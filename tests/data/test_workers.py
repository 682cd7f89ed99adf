"""Work on other threads gives what ``map`` gives."""

import threading

import numpy as np
import pytest

from fastclust.support import workers


@pytest.fixture(autouse=True, params=[1, 3])
def thread_count(request, monkeypatch):
    monkeypatch.setattr(workers, "threads", lambda: request.param)
    yield
    assert not [thread for thread in threading.enumerate() if "fastclust-work" in thread.name]


def test_results_come_in_order_and_few_items_are_fetched_ahead():
    items = iter(range(100))
    results = workers.mapped(lambda i: i * i, items)
    assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
    results.close()
    assert next(items) <= 8


@pytest.mark.parametrize(("last", "error"), [(0, ZeroDivisionError), (1, KeyError)])
def test_the_first_error_is_raised_after_the_results_before_it(last, error):
    def items():
        yield from (4, 2, last)
        raise KeyError

    results = workers.mapped(lambda i: 4 // i, items())
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(error):
        list(results)


def test_columns_come_as_rows_with_their_places(monkeypatch):
    monkeypatch.setattr(workers, "_CACHED_CELLS", 10)
    X = np.arange(35.0).reshape(5, 7)
    parts = workers.by_columns(lambda part, rows: np.array_equal(rows.T, X[:, part]), X)
    assert parts == [True] * 3
