"""The bar, and scikit-learn's callbacks."""

import importlib.util
import re

import numpy as np
import pytest
import sklearn
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline

import fastclust
from fastclust import KMeans
from fastclust.data import as_data
from fastclust.estimators.catalog import estimator_names
from sources import Sliceable

ROUTES = not sklearn.__version__.startswith("1.9.")
callback = importlib.util.find_spec("sklearn.callback") and importlib.import_module(
    "sklearn.callback"
)


def monitor_of(scoring):
    kind = pytest.importorskip("sklearn.callback").ScoringMonitor
    return kind(scoring_train=scoring) if ROUTES else kind(scoring=scoring)


def logs_of(monitor):
    logs = monitor.get_logs()
    return logs.train_scores if ROUTES else logs.data


class Recorder(callback.FitCallback if callback and ROUTES else object):
    def __init__(self, fails=False):
        self.events, self.fails = [], fails

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context):
        if self.fails and context.parent:
            raise RuntimeError("stop")

    def on_fit_task_end(self, estimator, context, *, metadata=None, fitted_estimator=None):
        self.events.append(
            (context.task_name, fitted_estimator.inertia_ if fitted_estimator else metadata)
        )

    def teardown(self, estimator, context):
        self.events.append("teardown")


def test_verbose_shows_phase_pass_and_cost_on_standard_error(three_groups, capsys):
    model = KMeans(3, n_outliers=3, verbose=True, random_state=0).fit(Sliceable(three_groups))
    out, err = capsys.readouterr()
    assert not out
    assert "seeding, pass 2" in err
    shown = re.findall(r"descent, pass (\d+), cost ([\d.]+)", err)[-1]
    assert (int(shown[0]), float(shown[1])) == (model.n_iter_, pytest.approx(model.inertia_, 1e-5))


def test_a_quiet_fit_prints_nothing(three_groups, capsys):
    KMeans(3).fit(three_groups)
    assert capsys.readouterr() == ("", "")


def test_a_pass_is_watched_block_by_block():
    data, seen = as_data(Sliceable(np.zeros((10_000, 1)))), []
    data.watch = lambda *counts: seen.append(counts)
    list(data.map(lambda block: None))
    assert seen == [(4096, 10_000), (8192, 10_000), (10_000, 10_000)]


def test_callbacks_hear_each_step_and_the_end(three_groups):
    pytest.importorskip("sklearn.callback")
    recorder = Recorder()
    model = KMeans(3, init=three_groups[:3]).set_callbacks(recorder).fit(three_groups)
    first, *steps, end, last = recorder.events
    assert (first, end, last) == ("setup", ("fit", model.inertia_), "teardown")
    assert [phase for phase, _ in steps] == ["descent"] * model.n_iter_
    if not ROUTES:
        assert [facts["step"] for _, facts in steps] == list(range(1, model.n_iter_ + 1))
        assert steps[-1] == ("descent", {"step": model.n_iter_, "cost": model.inertia_})


def test_callbacks_are_torn_down_when_a_fit_fails(three_groups):
    pytest.importorskip("sklearn.callback")
    recorder = Recorder(fails=True)
    model = KMeans(3).set_callbacks(recorder)
    with pytest.raises(RuntimeError, match="stop"):
        model.fit(three_groups)
    assert recorder.events == ["setup", "teardown"]
    assert not hasattr(model, "n_features_in_")


def test_a_pipeline_hands_its_progress_bar_down(three_groups, capsys):
    pytest.importorskip("sklearn.callback")
    make_pipeline(KMeans(3)).set_callbacks(callback.ProgressBar()).fit(three_groups)
    assert "KMeans" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["fit", "fit_predict"])
@pytest.mark.parametrize("name", estimator_names())
def test_a_scoring_monitor_scores_the_fit(name, method, three_groups):
    monitor = monitor_of("adjusted_rand_score")
    model = getattr(fastclust, name)(3, random_state=0).set_callbacks(monitor)
    getattr(model, method)(three_groups, np.arange(300) // 100)
    assert [row["adjusted_rand_score"] for row in logs_of(monitor)] == [1.0]


def test_a_scoring_monitor_gets_the_weights(three_groups):
    def total(y, labels, sample_weight=None):
        return sample_weight.sum()

    monitor = monitor_of({"total": make_scorer(total)})
    KMeans(3).set_callbacks(monitor).fit(three_groups, np.zeros(300), np.arange(300))
    assert logs_of(monitor)[0]["total"] == np.arange(300).sum()


def test_callbacks_that_ask_for_no_metadata_work_where_it_is_routed(three_groups):
    pytest.importorskip("sklearn.callback")
    with sklearn.config_context(enable_metadata_routing=True):
        model = KMeans(3).set_callbacks(recorder := Recorder())
        model.fit(three_groups, sample_weight=np.arange(300))
    assert recorder.events[-2:] == [("fit", model.inertia_), "teardown"]


def test_callbacks_hear_every_partial_fit(three_groups):
    pytest.importorskip("sklearn.callback")
    recorder = Recorder()
    model = fastclust.MiniBatchKMeans(3, random_state=0).set_callbacks(recorder)
    costs = [model.partial_fit(three_groups[start::3]).inertia_ for start in range(3)]
    assert [event[1] for event in recorder.events if event[0] == "fit"] == costs
    assert recorder.events.count("setup") == recorder.events.count("teardown") == 3


class Stopper(Recorder):
    """Asks to stop at the end of a given step, and notes how much had been read by then."""

    def __init__(self, steps, source=None):
        super().__init__()
        self.steps, self.source = steps, source

    def on_fit_task_end(self, estimator, context):
        self.events.append(context.task_name)
        if context.parent and len(self.events) == 1 + self.steps:
            self.passes = self.source and self.source.passes
            return True


NOISE = np.random.default_rng(0).normal(size=(600, 3))


@pytest.mark.filterwarnings("error", "ignore:.*tight group")
@pytest.mark.parametrize("steps", [1, 3, 9])
@pytest.mark.parametrize("name", estimator_names())
def test_a_stopped_fit_gives_a_whole_model(name, steps):
    pytest.importorskip("sklearn.callback")
    stopper = Stopper(steps)
    model = getattr(fastclust, name)(4, n_outliers=6, random_state=0)
    model.set_callbacks(stopper).fit(NOISE)
    assert len(stopper.events) <= steps + 3 and stopper.events[-2:] == ["fit", "teardown"]
    assert np.unique(model.labels_).tolist() == [-1, 0, 1, 2, 3]
    assert (model.labels_ == -1).sum() == 6
    if name != "SpectralClustering":
        kept = model.labels_ >= 0
        np.testing.assert_array_equal(model.predict(NOISE[kept]), model.labels_[kept])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("KMeans", {"effort": 1000}),
        ("KMeans", {"n_init": 10**5}),
        ("KMeans", {"n_init": 10**5, "algorithm": "lloyd"}),
        ("KMedian", {"effort": 1000}),
        ("MiniBatchKMeans", {"max_iter": 10**6, "max_no_improvement": None}),
        ("GaussianMixture", {"n_init": 10**5}),
        ("FuzzyCMeans", {"n_init": 10**5}),
        ("ConstrainedKMeans", {"n_init": 10**5, "size_max": 150}),
    ],
)
def test_a_stop_spares_the_remaining_draws(name, settings):
    pytest.importorskip("sklearn.callback")
    rng = np.random.Generator(np.random.Philox(0))  # which counts its draws
    getattr(fastclust, name)(4, random_state=rng, **settings).set_callbacks(Stopper(1)).fit(NOISE)
    assert 0 < rng.bit_generator.state["state"]["counter"][0] < 10_000


@pytest.mark.parametrize("steps", [1, 4])
def test_a_stop_leaves_one_exact_pass(steps, monkeypatch):
    pytest.importorskip("sklearn.callback")
    monkeypatch.setattr("fastclust.engine.condensing._SMALL_COPY", 0)
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    stopper = Stopper(steps, source := Sliceable(X))
    model = KMeans(8, init=X[:8], tol=0).set_callbacks(stopper).fit(source)
    assert model.n_iter_ == steps and source.passes <= stopper.passes + 1
    whole = KMeans(8, init=X[:8], tol=0, max_iter=steps).fit(X)
    np.testing.assert_array_equal(model.labels_, whole.labels_)
    assert model.inertia_ == pytest.approx(whole.inertia_)


@pytest.mark.parametrize("steps", [1, 5, 12])
def test_constraints_hold_after_a_stop(steps):
    pytest.importorskip("sklearn.callback")
    model = fastclust.ConstrainedKMeans(4, size_min=148, size_max=152, random_state=0)
    model.set_callbacks(Stopper(steps)).fit(NOISE, must_link=[(0, 1)], cannot_link=[(1, 2)])
    sizes, labels = np.bincount(model.labels_), model.labels_
    assert sizes.min() >= 148 and sizes.max() <= 152 and labels[0] == labels[1] != labels[2]


def test_a_stop_ends_with_its_fit():
    pytest.importorskip("sklearn.callback")
    model = KMeans(8, init=NOISE[:8], tol=0)
    before = model.fit(NOISE).n_iter_
    assert model.set_callbacks(Stopper(1)).fit(NOISE).n_iter_ == 1
    assert model.set_callbacks().fit(NOISE).n_iter_ == before > 1
