"""The work of the methods beside ``KMeans`` on wide and sparse rows, as counts that repeat.

Limits on counts that depend on random draws leave them about half as much again.
"""

import contextlib
import warnings
from unittest import mock

import numpy as np
import pytest
from scipy.sparse import csr_array

import fastclust
from bench import datasets
from bench.harness.memory import allocated
from bench.sections.text import documents
from fastclust.backends.cpu import soft
from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.metrics.euclidean import Euclidean, ProductPanels
from fastclust.metrics.sparse import PackedCenters
from fastclust.solvers.constrained import relaxed
from fastclust.solvers.kernel import feature_map
from fastclust.solvers.medoids.bounded import BoundedChoice
from fastclust.solvers.minibatch import steps
from fastclust.solvers.ptas import beam
from fastclust.solvers.soft import mixture
from fastclust.solvers.spectral.neighbours import KDTree, Screen
from fastclust.support import parameters
from fastclust.tables import fit_table
from fastclust.tables.prepare.trials import Trials
from fastclust.tables.read import delimited

WIDE = datasets.overlapping(20_000, 384, 100)


@contextlib.contextmanager
def counting(owner, name, size=lambda *_: 1):
    """List the ``size`` of each call of a function."""
    original, sizes = getattr(owner, name), []

    def counted(*args):
        sizes.append(size(*args))
        return original(*args)

    with mock.patch.object(owner, name, counted), warnings.catch_warnings(action="ignore"):
        yield sizes


def rows_taken():
    return counting(InMemory, "take", lambda _, rows: len(rows))


def rows_evaluated():
    return counting(Problem, "evaluate", lambda problem, _: problem.data.shape[0])


def test_the_neighbours_of_wide_rows_come_from_the_screen():
    X = datasets.gaussian(2000, 64)
    with (
        counting(KDTree, "_search_dense", lambda _, queries, *__: len(queries)) as in_tree,
        counting(Screen, "_search_dense", lambda _, queries, *__: len(queries)) as screened,
    ):
        fastclust.SpectralClustering(4, random_state=0).fit(X).predict(X[:500])
    assert sum(in_tree) < 100 and 2500 <= sum(screened) < 3750


def test_the_detector_keeps_sparse_rows_sparse():
    X, model = documents(5000, 5000, 20, 30), fastclust.ClusterOutlierDetector(random_state=0)
    model.fit(X).decision_function(X)
    assert allocated(lambda: model.fit(X).decision_function(X)) < 2 * np.prod(X.shape)


def test_narrow_sparse_rows_are_searched_as_dense_ones():
    with counting(PackedCenters, "__init__") as packed:
        fastclust.KMeans(200, random_state=0).fit(csr_array(datasets.overlapping(9000, 2, 200)))
    assert len(packed) < 4


def test_a_small_sparse_batch_copies_the_centres_once():
    X = documents(2000, 5000, 20, 30)
    model = fastclust.MiniBatchKMeans(20, reassignment_ratio=0, random_state=0)
    model.partial_fit(X[:-64]).partial_fit(X[-64:-32])
    assert allocated(lambda: model.partial_fit(X[-32:])) < 1.5 * model.cluster_centers_.nbytes


def test_a_tied_mixture_sums_one_matrix():
    with counting(
        soft, "_run", lambda _, __, request, *___: soft._moments_shape(request)
    ) as shapes:
        fastclust.GaussianMixture(16, covariance_type="tied", random_state=0).fit(WIDE[:2000, :128])
    assert sum(rows > 2 * 128 for rows, _ in shapes) <= 2, "Only a first pass sums one for each."


def test_a_mixture_makes_no_trial_of_starts_that_agree():
    X = np.random.default_rng(0).normal(size=(900, 2)) + np.tile(50 * np.eye(3, 2), (300, 1))
    with counting(mixture, "_expect_and_maximise") as runs:
        fastclust.GaussianMixture(3, random_state=0).fit(X)
    assert len(runs) == 1


def test_scoring_a_row_copies_no_matrix():
    model = fastclust.GaussianMixture(4, random_state=0).fit(WIDE[:4000])
    model.predict(WIDE[:1])
    assert allocated(lambda: model.predict(WIDE[:1])) < model.precisions_cholesky_[0].nbytes / 2


def test_fuzzy_c_means_gives_an_exponent_up_early_and_converges_with_momentum():
    with counting(soft, "_run") as passes:
        model = fastclust.FuzzyCMeans(16, random_state=0).fit(datasets.gaussian(4000, 64))
    assert model.fuzziness_ < 1.1 and len(passes) < 450


def test_a_split_copies_no_rows():
    X = documents(20_000, 5000, 20, 30)
    with rows_taken() as taken:
        fastclust.BisectingKMeans(32, random_state=0).fit(X)
    assert sum(taken) < 1.2 * X.shape[0], "Only the last sums copy each cluster."


def test_a_batch_in_memory_is_copied_once():
    with rows_taken() as taken:
        model = fastclust.MiniBatchKMeans(64, random_state=0).fit(WIDE)
    assert sum(taken) < model.n_steps_ * model.batch_size + len(WIDE)


def test_a_stream_seldom_regroups():
    model = fastclust.MiniBatchKMeans(64, random_state=0).partial_fit(WIDE[:192])
    with counting(steps, "regroup") as attempts, counting(parameters, "generator") as generators:
        for start in range(192, 6592, 32):
            model.partial_fit(WIDE[start : start + 32])
    assert len(generators) == len(attempts) < 20


def test_the_last_sweep_of_medoids_lists_only_promising_rows():
    X = datasets.overlapping(6000, 12, 30)
    with counting(BoundedChoice, "within", lambda _, pool, __: len(pool)) as listed:
        fastclust.KMedoids(20, random_state=0).fit(X)
    assert 0 < sum(listed) < len(X)


def test_medoids_keep_no_table_of_wide_rows():
    model, X = fastclust.KMedoids(20, effort=0.1, random_state=0), WIDE[:4000].astype(np.float32)
    model.fit(X[:2100])
    assert allocated(lambda: model.fit(X)) < 4 * len(X) ** 2


def test_the_ptas_measures_only_what_its_bounds_leave_in_doubt():
    model, X = fastclust.KMedianPTAS(16, polish=False, random_state=0), WIDE[:4000]
    costs_with, rated = beam.costs_with, []
    with (
        mock.patch.object(beam, "costs_with", lambda *a: rated.append(costs_with(*a)) or rated[-1]),
        counting(Euclidean, "distances", lambda _, X, __: len(X)) as measured,
    ):
        model.fit(X)
    assert np.isfinite(np.concatenate(rated)[:, 0]).mean() < 0.75
    assert np.mean(measured) < 0.4 * len(X)


def test_exact_kernel_k_means_factors_no_matrix_of_wide_rows_and_serves_float32_as_such():
    X = datasets.gaussian(3000, 384).astype(np.float32)
    with (
        counting(feature_map.FeatureMap, "coordinates", lambda _, X: len(X)) as mapped,
        counting(ProductPanels, "table", lambda _, X: len(X)) as in_float64,
    ):
        model = fastclust.KernelKMeans(16, random_state=0).fit(X[:2000])
        in_float64.clear()
        model.predict(X[2000:])
    assert len(model._basis) == 16 and sum(mapped) < 100 and not in_float64


def test_limits_on_size_search_no_noise():
    with counting(relaxed, "transport", lambda X, *_: len(X)) as shipped:
        fastclust.ConstrainedKMeans(64, size_max=400, random_state=0).fit(WIDE)
    assert sum(shipped) < 28 * len(WIDE)


@pytest.mark.parametrize("name", ["AnnealedKMeans", "GeneticKMeans"])
def test_a_stochastic_search_is_shortened_on_wide_rows(name):
    with rows_evaluated() as rows:
        getattr(fastclust, name)(64, random_state=0).fit(WIDE)
    assert sum(rows) < 75 * len(WIDE)


@pytest.mark.parametrize(
    "model",
    [fastclust.KMedian(64), fastclust.KMeans(64, n_outliers="auto"), fastclust.SubsetKMeans(64)],
    ids=repr,
)
def test_a_variant_finishes_in_as_few_passes_as_k_means(model):
    with rows_evaluated() as rows:
        model.set_params(random_state=0).fit(WIDE)
    assert sum(rows) < 12 * len(WIDE)


def test_exploring_makes_about_one_pass_for_each_k():
    with rows_evaluated() as rows:
        fastclust.explore(WIDE[:4000], random_state=0)
    assert sum(rows) < 48 * 4000


def test_a_table_without_gaps_gets_few_trial_fits():
    X = datasets.overlapping(2000, 10, 8)
    with counting(Trials, "run") as trials:
        for seed in range(4):
            fit_table(X, 8, scale="auto", random_state=seed)
    assert len(trials) < 4 * 10, "It takes twelve to try every way of finding gaps."


def test_a_plain_csv_file_is_split_into_cells_once(tmp_path):
    np.savetxt(path := tmp_path / "in.csv", WIDE[:2000, :4], "%.4f", ",", header="a,b,c,d")
    with counting(delimited, "_split_regular", lambda text, *_: len(text)) as split:
        fit_table(path, 3).write(tmp_path / "out.csv")
    assert 0 < sum(split) < path.stat().st_size
