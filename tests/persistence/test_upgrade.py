"""One table says what older models lack, for files and for pickles alike."""

import pickle

import pytest

import fastclust
from fastclust.support import upgrade


def loaded(model, tmp_path):
    fastclust.save(model, tmp_path / "m.npz")
    return fastclust.load(tmp_path / "m.npz")


def unpickled(model, tmp_path):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("stored", [loaded, unpickled])
def test_an_older_model_gets_the_attributes_that_it_lacks(
    stored, three_groups, tmp_path, monkeypatch
):
    added = {"_new": 7, "twice_": lambda state: 2 * state["n_clusters"], "n_outliers_": -1}
    monkeypatch.setitem(upgrade._ADDED, "CenterClusterer", added)
    model = stored(fastclust.KMeans(3, n_outliers=2).fit(three_groups), tmp_path)
    assert (model._new, model.twice_, model.n_outliers_) == (7, 6, 2)


def test_an_unfitted_model_gets_parameters_and_stays_unfitted(monkeypatch):
    monkeypatch.setitem(upgrade._ADDED, "KMeans", {"prices_": None})
    older = fastclust.KMeans(3)
    del older.metric
    assert vars(unpickled(older, None)) == vars(fastclust.KMeans(3))
