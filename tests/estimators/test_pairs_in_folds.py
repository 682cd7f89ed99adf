"""Pairs must name the same rows in a fold as in the whole of X, or be refused."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, KFold, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclust import ConstrainedKMeans, links


@pytest.mark.parametrize("name", ["must_link", "cannot_link"])
@pytest.mark.parametrize("pairs", [[(0, 1)], np.tile([0, 1], (300, 1))], ids=["one", "n"])
def test_plain_pairs_are_refused_in_a_fold(three_groups, name, pairs):
    with pytest.raises(ValueError, match="other rows in each fold"):
        GridSearchCV(ConstrainedKMeans(), {"n_clusters": [3]}).fit(three_groups, **{name: pairs})


def test_plain_pairs_are_refused_through_a_pipeline_and_through_routing(three_groups):
    pipeline = make_pipeline(StandardScaler(), ConstrainedKMeans(3))
    with pytest.raises(ValueError, match="other rows in each fold"):
        cross_validate(pipeline, three_groups, params={"constrainedkmeans__must_link": [(0, 1)]})
    with config_context(enable_metadata_routing=True):
        model = ConstrainedKMeans(3).set_fit_request(must_link=True)
        with pytest.raises(ValueError, match="other rows in each fold"):
            cross_validate(model, three_groups, params={"must_link": [(0, 1)]})


def test_pairs_that_are_made_inside_a_fold_are_taken(three_groups):
    class FirstWithLast(ConstrainedKMeans):
        def fit(self, X, y=None):
            return super().fit(X, must_link=[(0, len(X) - 1)])

    for model in cross_validate(FirstWithLast(3), three_groups, return_estimator=True)["estimator"]:
        assert model.labels_[0] == model.labels_[-1]


def test_wrapped_pairs_link_the_same_rows_in_every_fold(three_groups):
    must, cannot = links.Pairs([(5, 150)], 300), links.Pairs([(210, 220)], 300)
    found = cross_validate(
        ConstrainedKMeans(3, random_state=0), three_groups, return_estimator=True,
        cv=KFold(4, shuffle=True, random_state=0), return_indices=True,
        params={"must_link": must, "cannot_link": cannot},
    )  # fmt: skip
    checked = 0
    for model, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        label = dict(zip(rows.tolist(), model.labels_, strict=True))
        whole = [pair for pair in [(5, 150), (210, 220)] if set(pair) <= set(label)]
        assert all((label[a] == label[b]) == (a == 5) for a, b in whole)
        moved = rows[model.labels_ != model.predict(three_groups[rows])]
        assert len(moved) == len(whole) and set(moved) <= set(np.ravel(whole))
        checked += len(whole)
    assert checked >= 4


def test_wrapped_pairs_follow_a_split_and_refuse_other_rows(three_groups):
    pairs = links.Pairs(np.arange(300).reshape(-1, 2), 300)
    rows, _, part, _ = train_test_split(np.arange(300), pairs, random_state=0)
    expected = [[a, a + 1] for a in range(0, 300, 2) if a in rows and a + 1 in rows]
    assert rows[part.positions].tolist() == expected
    with pytest.raises(ValueError, match="made for 300 rows, but X has 225"):
        ConstrainedKMeans(3).fit(three_groups[rows], must_link=pairs)
