import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from bench.datasets import planted
from fastclust import GaussianMixture, load, save
from fastclust.solvers.soft.covariance_constraints import bound_ratio, eigenvalue_ratio, eigenvalues
from fastclust.solvers.soft.gaussians import KINDS, covariance_shape, stacked
from reference import soft_twins as twins
from sources import Sliceable

GROUPS = np.repeat([0, 1, 2], 100)
every_kind = pytest.mark.parametrize("kind", KINDS)


def start(kind, means):
    k, d = np.shape(means)
    precisions = np.full(covariance_shape(kind, k, d), 0.3)
    return {
        "n_components": k,
        "covariance_type": kind,
        "means_init": means,
        "weights_init": np.arange(1, k + 1) / (k * (k + 1) / 2),
        "precisions_init": precisions + np.eye(d) if kind in ("full", "tied") else precisions,
    }


def skewed(n=600, d=5):
    rng = np.random.default_rng(1)
    means = 2 * rng.normal(size=(3, d))
    shapes = np.eye(d) + 0.4 * rng.normal(size=(3, d, d))
    groups = rng.integers(3, size=n)
    return means[groups] + np.einsum("ia,iab->ib", rng.normal(size=(n, d)), shapes[groups]), means


def variances(model):
    return eigenvalues(stacked(model.covariance_type, model.covariances_))


@every_kind
def test_agrees_with_scikit_learn_from_the_same_start(kind):
    X, means = skewed()
    ours, theirs = (
        method(**start(kind, means + 1), tol=1e-5).fit(X)
        for method in (GaussianMixture, mixture.GaussianMixture)
    )
    assert ours.n_iter_ == theirs.n_iter_ > 3
    names = "weights_ means_ covariances_ precisions_ precisions_cholesky_ lower_bound_ converged_"
    for name in names.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, strict=True)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-9, atol=1e-12)
    assert_array_equal(ours.labels_, theirs.predict(X))


@every_kind
def test_no_passes_publish_the_start(kind):
    X, means = skewed()
    options = start(kind, means)
    model = GaussianMixture(**options, max_iter=0).fit(X)
    assert_allclose(model.precisions_, options["precisions_init"])
    density, _ = twins.posteriors(X, model.weights_, means, stacked(kind, model.covariances_))
    assert_allclose(model.score_samples(X), density)


@every_kind
@pytest.mark.parametrize("ratio", ["auto", 3])
def test_the_least_likely_rows_go_and_the_likelihood_never_falls(kind, ratio):
    X, _ = skewed()
    model = GaussianMixture(
        3, n_outliers=30, covariance_type=kind, max_eigenvalue_ratio=ratio, tol=1e-7, random_state=0
    ).fit(X)
    density, shares = twins.posteriors(
        X, model.weights_, model.means_, stacked(kind, model.covariances_)
    )
    kept = twins.kept_weights(-density, np.ones(600), 30) > 0
    assert_array_equal(model.labels_, np.where(kept, shares.argmax(axis=1), -1))
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(
        [-model.threshold_, model.score(X)], [density[kept].min(), density[kept].mean()]
    )
    assert np.diff(model.lower_bounds_).min() > -1e-9
    assert variances(model).max() <= variances(model).min() * model.max_eigenvalue_ratio_ * 1.000001
    assert ratio == "auto" or model.max_eigenvalue_ratio_ == 3


@every_kind
@pytest.mark.parametrize("junk", ["far", "clumped"])
def test_junk_does_not_hide_the_groups(kind, junk):
    X, _, truth = planted(10_000, 4, 6, 200, junk)
    model = GaussianMixture(6, n_outliers=0.02, covariance_type=kind, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.995
    assert_allclose(variances(model), 1, atol=0.2)


@every_kind
def test_the_size_of_an_outlier_changes_nothing(kind, three_groups):
    options = start(kind, three_groups[::100]) | {"n_outliers": 1}
    near, far = (
        GaussianMixture(**options).fit(np.vstack([three_groups, [[size, -size]]]))
        for size in (1e3, 1.7e308)
    )
    assert_array_equal(far.covariances_, near.covariances_)
    assert far.labels_[-1] == -1
    assert_allclose(far.predict_proba([[1.7e308, -1.7e308]]).sum(), 1)


@every_kind
@pytest.mark.parametrize("size", [1e15, 1e100])
def test_an_extreme_row_with_its_own_component(kind, size, three_groups):
    X = np.vstack([three_groups, [[size, size / 3]]])
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X)
    assert adjusted_rand_score([*GROUPS, 3], model.labels_) == 1
    assert -5 < model.score(X) < -3


def test_a_kept_row_that_overflows_is_refused(three_groups):
    X = np.vstack([three_groups, [[1e200, 0]]])
    with pytest.raises(ValueError, match="raise n_outliers"):
        GaussianMixture(**start("full", three_groups[::100])).fit(X)


@every_kind
def test_far_from_the_origin_and_from_the_start(kind, three_groups):
    X = three_groups + 1.7e9
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert adjusted_rand_score(GROUPS, model.labels_) == 1
    assert_allclose(variances(model), 1, atol=0.35)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = GaussianMixture(**start(kind, [[0.0, 0.0]]), max_iter=1).fit(X[:100])
    assert_allclose(variances(model), 1, atol=0.35)


@every_kind
def test_weights_act_like_repeated_rows(kind):
    X, means = skewed(300)
    weights = np.random.default_rng(0).integers(0, 4, 300)
    options = {"n_outliers": 25, "covariance_type": kind, "means_init": means}
    weighted = GaussianMixture(3, **options).fit(X, sample_weight=weights)
    repeated = GaussianMixture(3, **options).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-10)
    assert_allclose(weighted.bic(X, weights), repeated.bic(X.repeat(weights, axis=0)))


def test_the_scale_of_fractional_weights_does_not_matter(three_groups):
    X = three_groups * np.where(GROUPS == 0, 0.01, 1)[:, None]
    plain = GaussianMixture(3, means_init=X[::100]).fit(X)
    light = GaussianMixture(3, means_init=X[::100]).fit(X, sample_weight=1 / 300)
    assert_allclose(light.covariances_, plain.covariances_)


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
@pytest.mark.parametrize("copies", [1, 5])
def test_no_collapse_onto_a_few_rows(kind, copies, three_groups):
    X = np.vstack([three_groups, np.full((copies, 2), 6.0)])
    options = {"covariance_type": kind, "means_init": X[::100]}
    assert variances(GaussianMixture(4, **options, variance_floor=0).fit(X)).min() < 2e-6
    assert variances(GaussianMixture(4, **options).fit(X)).min() > 5e-3


def test_the_bound_stops_a_slide_onto_repeated_rows_when_trimming(three_groups):
    X = np.vstack([three_groups[:100], np.full((60, 2), 0.5)])
    options = {"n_outliers": 2, "tol": 1e-6, "means_init": [[-0.5, -0.5], [0.5, 0.5]]}
    assert variances(GaussianMixture(2, **options, max_eigenvalue_ratio=None).fit(X)).min() < 2e-6
    assert variances(GaussianMixture(2, **options).fit(X)).min() > 5e-5


def test_a_tight_group_of_many_rows_keeps_its_variance(three_groups):
    X = three_groups * np.where(GROUPS == 0, 0.01, 1)[:, None] * [1, 3]
    model = GaussianMixture(3, n_outliers=1, means_init=X[::100]).fit(X)
    assert_allclose(model.covariances_[0].diagonal(), X[:100].var(axis=0), rtol=0.15)


@pytest.mark.parametrize("seed", range(20))
def test_the_bounded_eigenvalues_are_the_likeliest(seed):
    rng = np.random.default_rng(seed)
    values, weights = np.exp(rng.normal(0, 3, (4, 3))), rng.dirichlet(np.ones(4))
    values[0, 0] *= seed % 2
    ratio = [1.0, 2.0, 12.0][seed % 3]

    def loss(bounded):
        return (np.log(bounded) + values / bounded).sum(axis=-1) @ weights

    floors = np.geomspace(1e-5, 1e5, 5000)[:, None, None]
    bounded = bound_ratio(values, weights, ratio)
    assert eigenvalue_ratio(bounded) <= ratio * (1 + 1e-12)
    assert loss(bounded) <= loss(np.clip(values, floors, ratio * floors)).min() + 1e-12
    turns = np.linalg.qr(rng.normal(size=(4, 3, 3)))[0]
    turned = bound_ratio(turns * values[:, None] @ turns.mT, weights, ratio)
    assert_allclose(turned, turns * bounded[:, None] @ turns.mT, atol=1e-9 * bounded.max())


@every_kind
def test_few_distinct_rows_and_equal_rows(kind):
    with pytest.warns(ConvergenceWarning, match="Only 2 of .* distinct rows"):
        model = GaussianMixture(5, covariance_type=kind, random_state=0).fit(
            np.eye(2).repeat(50, 0)
        )
    assert adjusted_rand_score([0] * 50 + [1] * 50, model.labels_) == 1
    model = GaussianMixture(n_outliers=3, covariance_type=kind).fit(np.ones((10, 2)))
    assert_array_equal(model.labels_, [0] * 7 + [-1] * 3)
    with pytest.raises(ValueError, match="Raise reg_covar"):
        GaussianMixture(covariance_type=kind, reg_covar=0).fit(np.ones((10, 2)))


@every_kind
@pytest.mark.parametrize("unit", [1e-100, 1e-5, 1e100])
def test_any_unit_gives_the_groups(kind, unit, three_groups):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(three_groups * unit)
    assert adjusted_rand_score(GROUPS, model.labels_) == 1
    assert_allclose(variances(model) / unit**2, 1, atol=0.35)


def test_large_collinear_columns_fit(three_groups):
    X = np.column_stack([three_groups, three_groups.sum(axis=1)]) * 1e8
    assert adjusted_rand_score(GROUPS, GaussianMixture(3, random_state=0).fit_predict(X)) == 1


@every_kind
def test_samples_follow_the_mixture(kind):
    X, means = skewed()
    model = GaussianMixture(**start(kind, means), random_state=0).fit(X)
    rows, labels = model.sample(60_000)
    masses, centers, scatter = twins.moments(rows, np.eye(3)[labels])
    assert_allclose(masses / 60_000, model.weights_, atol=0.01)
    assert_allclose(centers, model.means_, atol=0.06)
    assert_allclose(scatter, twins.matrices(stacked(kind, model.covariances_), 3, 5), atol=0.15)
    assert_array_equal(model.sample(3)[0], model.sample(3)[0])


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_a_warm_start_goes_on():
    X, means = skewed()
    options = start("full", means + 1) | {"tol": 0, "n_outliers": 5}
    warm = GaussianMixture(**options, max_iter=2, warm_start=True).fit(X).fit(X)
    assert_allclose(warm.means_, GaussianMixture(**options, max_iter=4).fit(X).means_)
    with pytest.raises(ValueError, match="warm_start needs"):
        warm.set_params(covariance_type="diag").fit(X)
    assert_array_equal(warm.predict(X), warm.labels_)


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_more_runs_are_never_worse(init):
    X, _ = skewed(d=2)
    one, many = (
        GaussianMixture(6, init_params=init, n_init=runs, random_state=0).fit(X) for runs in (1, 6)
    )
    assert many.lower_bound_ >= one.lower_bound_


def test_bic_finds_the_number_of_components_among_junk():
    X = planted(1000, 2, 3, 20).X
    scores = [GaussianMixture(k, n_outliers=20, random_state=0).fit(X).bic(X) for k in range(1, 6)]
    assert np.argmin(scores) == 2


@every_kind
def test_rows_read_in_blocks_give_the_same_fit(kind):
    X, centers, _ = planted(9000, 3, 4, 90, "near")
    options = {"n_outliers": 150, "covariance_type": kind, "means_init": centers + 1}
    whole, blocks = (GaussianMixture(4, **options).fit(rows) for rows in (X, Sliceable(X)))
    assert_array_equal(blocks.labels_, whole.labels_)
    assert_allclose(blocks.covariances_, whole.covariances_, atol=1e-11)
    assert_array_equal(whole.predict_proba(Sliceable(X)), whole.predict_proba(X))
    assert_allclose(whole.score(Sliceable(X)), whole.score(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("covariance_type", "round"),
        ("max_eigenvalue_ratio", 0.5),
        ("max_eigenvalue_ratio", "none"),
        ("max_eigenvalue_ratio", np.ones(2)),
        ("variance_floor", 2),
        ("reg_covar", -1),
        ("tol", np.nan),
        ("max_iter", -1),
        ("n_init", 0),
        ("init_params", "best"),
        ("warm_start", "yes"),
        ("weights_init", [0.5, 0.6]),
        ("weights_init", [1.0]),
        ("means_init", [[0, 0], [np.nan, 0]]),
        ("means_init", "middle"),
        ("precisions_init", np.eye(2)),
        ("precisions_init", [np.eye(2), -np.eye(2)]),
        ("precisions_init", [np.eye(2), [[1, 0.5], [0, 1]]]),
    ],
)
def test_a_bad_parameter_is_named(name, value, three_groups):
    with pytest.raises((ValueError, TypeError), match=name):
        GaussianMixture(2, **{name: value}).fit(three_groups)


def test_impossible_sizes_are_refused(three_groups):
    with pytest.raises(ValueError, match="covariance_type='diag'"):
        GaussianMixture().fit(np.zeros((2, 10**6)))
    model = GaussianMixture(3).fit(three_groups)
    with pytest.raises(ValueError, match="n_samples"):
        model.sample(10**14)
    model.means_ = model.means_[:2]
    with pytest.raises(ValueError, match="means_ has shape"):
        model.predict(three_groups)


def side_by_side(k, n, d, seed, turned=True):
    """Groups with a deviation of 10, but of 0.25 in the one direction where they are 2 apart."""
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(0, 10, (n, d)), rng.integers(k, size=n)
    X[:, 1] = X[:, 1] / 40 + 2 * groups
    return X @ np.linalg.qr(rng.normal(size=(d, d)))[0] if turned else X, groups


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("k", "n", "d", "m", "kind"),
    [
        (2, 400, 2, 0, "full"),
        (2, 400, 2, 0, "tied"),
        (3, 600, 2, 0, "diag"),
        (2, 1000, 5, 0, "full"),
        (5, 1000, 2, 10, "full"),
        (3, 12_000, 3, 100, "full"),
    ],
)
def test_long_groups_side_by_side_are_parted(k, n, d, m, kind, seed):
    X, groups = side_by_side(k, n, d, seed, turned=kind != "diag")
    X[:m], groups[:m] = np.random.default_rng(seed).uniform(-1e4, 1e4, (m, d)), -1
    model = GaussianMixture(k, n_outliers=m, covariance_type=kind, random_state=seed).fit(X)
    assert adjusted_rand_score(groups, model.labels_) > 0.98


def test_bic_counts_groups_side_by_side():
    X, _ = side_by_side(2, 400, 2, 0, turned=False)
    assert np.argmin([GaussianMixture(k, random_state=0).fit(X).bic(X) for k in (1, 2, 3)]) == 1


@pytest.mark.filterwarnings("ignore:The fit did not converge")
@pytest.mark.parametrize("unit", [1.0, 1e-4])
def test_a_warm_start_goes_on_after_loading(unit, tmp_path):
    X = skewed()[0] * unit
    model = GaussianMixture(3, n_outliers=5, max_iter=2, tol=0, warm_start=True, random_state=0)
    save(model.fit(X), tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    for name in ("means_", "covariances_", "lower_bounds_", "max_eigenvalue_ratio_", "reg_covar_"):
        assert_array_equal(getattr(loaded.fit(X), name), getattr(model.fit(X), name))


@every_kind
def test_a_mixture_given_its_four_arrays_works_as_if_fitted(kind):
    X, _ = skewed()
    theirs = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    model = GaussianMixture(3, covariance_type=kind)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        setattr(model, name, getattr(theirs, name))
    for name in ("predict", "predict_proba", "score_samples", "score", "bic"):
        assert_allclose(getattr(model, name)(X), getattr(theirs, name)(X), rtol=1e-9, atol=1e-12)
    assert model.sample(7)[0].shape == (7, 5)
    assert model.set_params(warm_start=True).fit(X).lower_bounds_[0] == pytest.approx(
        theirs.score(X)
    )


@every_kind
@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_momentum_never_lowers_the_likelihood_and_gets_further_than_plain_passes(kind):
    X = np.random.default_rng(0).uniform(size=(2000, 20))
    settings = {"covariance_type": kind, "tol": 0, "max_iter": 15, "random_state": 0}
    settings["init_params"] = "k-means++"  # which tries no second start
    first = GaussianMixture(4, **settings | {"max_iter": 0}).fit(X)
    plain = GaussianMixture(4, means_init=first.means_, **settings).fit(X)
    quick = GaussianMixture(4, **settings).fit(X)
    assert (np.diff(quick.lower_bounds_) > -1e-9).all()
    assert quick.score(X) > plain.score(X)
