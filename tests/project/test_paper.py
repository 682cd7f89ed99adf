import pytest

from bench.sections import paper
from fastclust import mapped_accuracy


@pytest.mark.parametrize("row", paper.METHODS, ids=lambda row: row.title)
def test_accuracy_on_the_papers_sets(row):
    circles, moons = (mapped_accuracy(y, row.labels(X, 2)) for X, y in paper.paper_sets().values())
    if row.accuracy is None:
        assert min(circles, moons) >= 0.97
    else:
        assert moons >= row.accuracy[1] - 0.01
    if row.estimator == "SpectralClustering":
        assert circles == 1.0
