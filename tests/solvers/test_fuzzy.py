import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skfuzzy import cmeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from bench.datasets import planted
from fastclust import FuzzyCMeans
from reference import soft_twins as twins
from sources import Sliceable, assert_same_fit

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def many_columns(spread, n=1000):
    rng, groups = np.random.default_rng(0), np.arange(n) % 20
    return spread * rng.normal(size=(20, 50))[groups] + rng.normal(size=(n, 50)), groups


@pytest.mark.parametrize("fuzziness", [1.3, 2, 3])
def test_agrees_with_scikit_fuzzy_from_the_same_start(fuzziness, three_groups):
    first, shares, *_ = cmeans(
        three_groups.T, 3, fuzziness, 0, 1, init=np.eye(3)[np.arange(300) // 120].T
    )
    centers, shares, *_ = cmeans(three_groups.T, 3, fuzziness, 0, 4, init=shares)
    model = FuzzyCMeans(3, fuzziness=fuzziness, init=first, max_iter=4, tol=0).fit(three_groups)
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert_allclose(model.membership_, shares.T, atol=1e-12)


@pytest.mark.parametrize("fuzziness", [1.3, 2, 3])
@pytest.mark.parametrize("m", [0, 25])
def test_follows_the_plain_iteration_with_weights_and_outliers(fuzziness, m, three_groups):
    X, weights = three_groups, np.random.default_rng(0).integers(0, 4, 300) * 1.0
    centers = X[::100] + 2
    model = FuzzyCMeans(3, fuzziness=fuzziness, n_outliers=m, init=centers, max_iter=4, tol=0)
    model.fit(X, sample_weight=weights)
    for _ in range(5):
        last, (squared, shares) = centers, twins.memberships(X, centers, fuzziness)
        pulls = shares**fuzziness * twins.kept_weights(squared.min(axis=1), weights, m)[:, None]
        centers = twins.moments(X, pulls)[1]
    assert_allclose(model.cluster_centers_, last, atol=1e-12)
    assert_allclose(model.membership_, shares, atol=1e-12)
    assert_allclose(model.objective_, (pulls * squared).sum())
    assert_array_equal(model.predict_proba(X), model.membership_)


@pytest.mark.parametrize("fuzziness", [1.000001, 2, 30])
def test_a_row_on_a_centre_belongs_wholly_to_it(fuzziness, three_groups):
    model = FuzzyCMeans(3, fuzziness=fuzziness, init=three_groups[::100]).fit(three_groups)
    assert_array_equal(model.predict_proba(model.cluster_centers_), np.eye(3))
    assert_allclose(model.predict_proba([[1e300, 0.0]]), 1 / 3)


def test_separate_groups_in_many_columns_are_found_at_exponent_two():
    X, groups = many_columns(3.0)
    model = FuzzyCMeans(20, fuzziness=2, random_state=0).fit(X)
    assert adjusted_rand_score(groups, model.labels_) == 1
    assert_array_equal(model.merged_, np.arange(20))


@pytest.mark.parametrize("n", [1000, 17_000])
def test_the_default_exponent_falls_until_centres_stay_apart(n):
    X, groups = many_columns(1.5, n)
    with pytest.warns(ConvergenceWarning, match="merged at fuzziness=2, so it was lowered"):
        model = FuzzyCMeans(20, random_state=0).fit(X)
    assert adjusted_rand_score(groups, model.labels_) == 1
    assert_allclose(
        model.membership_[:99],
        twins.memberships(X[:99], model.cluster_centers_, model.fuzziness_)[1],
    )


def test_a_chosen_exponent_is_kept_and_merging_is_reported():
    X, _ = many_columns(1.0)
    with pytest.warns(ConvergenceWarning, match="merged at fuzziness=2: only 1 of"):
        model = FuzzyCMeans(20, fuzziness=2, random_state=0).fit(X)
    assert model.fuzziness_ == 2
    assert not model.merged_.any()
    assert_allclose(model.membership_, 1 / 20, atol=1e-3)


def test_few_distinct_rows_are_not_called_merged():
    with pytest.warns(ConvergenceWarning, match="distinct rows"):
        model = FuzzyCMeans(5, random_state=0).fit(np.eye(2).repeat(50, axis=0))
    assert (model.n_iter_, model.fuzziness_, model.objective_) == (1, 2, 0)


@pytest.mark.parametrize("junk", ["far", "clumped"])
def test_junk_does_not_hide_the_groups(junk):
    X, _, truth = planted(20_000, 4, 6, 400, junk)
    model = FuzzyCMeans(6, n_outliers=0.02, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.995


def test_the_best_run_is_kept():
    X = planted(600, 2, 12).X
    one, many = (
        FuzzyCMeans(12, init="random", n_init=runs, random_state=1).fit(X) for runs in (1, 10)
    )
    assert many.objective_ < one.objective_


def test_rows_read_in_blocks_give_the_same_fit():
    X, centers, _ = planted(9000, 3, 4, 90, "near")
    whole, blocks = (
        FuzzyCMeans(4, n_outliers=150, init=centers + 1).fit(rows) for rows in (X, Sliceable(X))
    )
    assert_same_fit(blocks, whole)
    assert_allclose(blocks.membership_, whole.membership_, atol=1e-11)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("fuzziness", 1),
        ("fuzziness", 1e3),
        ("fuzziness", "high"),
        ("fuzziness", None),
        ("init", "best"),
        ("init", np.ones((3, 2))),
        ("n_init", 0),
        ("max_iter", 0),
        ("tol", -1),
    ],
)
def test_a_bad_parameter_is_named(name, value, three_groups):
    with pytest.raises((ValueError, TypeError), match=name):
        FuzzyCMeans(2, **{name: value}).fit(three_groups)


def test_a_membership_table_that_cannot_fit_is_refused_before_the_work():
    with pytest.raises(ValueError, match=r"membership_ would need .* GB"):
        FuzzyCMeans(10**6).fit(np.zeros((10**6, 1)))
