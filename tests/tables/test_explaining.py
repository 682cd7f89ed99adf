"""What the summary says about segments, outliers, drift and the number of clusters."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from fastclust.tables import explore_table, fit_table
from fastclust.tables.explain import sample


def customers(seed=0, sizes=(300, 200, 100)):
    rng, truth = np.random.default_rng(seed), np.repeat(range(3), sizes)
    n = len(truth)
    return pd.DataFrame(
        {
            "age": rng.normal(np.array([25, 45, 65])[truth], 2).round(1),
            "spend": rng.normal(np.array([100, 100, 900])[truth], 20).round(2),
            "plan": np.where(rng.random(n) < 0.9, np.array(["a", "a", "gold"])[truth], "b"),
            "species": np.array(["Adelie", "Chinstrap", "Gentoo"])[truth],
        }
    )


@pytest.fixture(scope="module")
def fitted():
    return fit_table(customers(), 3, n_outliers=3, describe="species")


def test_a_segment_is_described_in_a_sentence(fitted):
    sentences = [cluster["description"] for cluster in fitted.summary["clusters"]]
    assert sentences[0].startswith("age far below the rest (2")
    between = fit_table(customers(sizes=(200, 100, 200))[["age"]], 3).summary["clusters"][2]
    assert between["description"].startswith("age mostly 4")
    assert "spend far above the rest" in sentences[2] and "species 100% Gentoo" in sentences[2]
    assert sentences[2] in " ".join(str(fitted).split()) and sentences[2] in fitted.to_html()
    json.dumps(fitted.summary, allow_nan=False)


def test_medians_ranges_and_shares_are_those_of_the_rows(fitted):
    frame, summary = customers(), fitted.summary
    groups = [(summary["overall"], fitted.labels >= 0)]
    groups += [(cluster, fitted.labels == j) for j, cluster in enumerate(summary["clusters"])]
    for described, rows in groups:
        spend = frame["spend"][rows]
        ends = spend.quantile(0.05, "lower"), spend.median(), spend.quantile(0.95, "higher")
        assert tuple(described["numbers"]["spend"].values()) == pytest.approx(ends)
        for name in ("plan", "species"):
            shares = frame[name][rows].value_counts(normalize=True).to_dict()
            assert described["categories"][name] == pytest.approx(shares)


def test_typical_rows_are_the_nearest_to_their_centre(fitted):
    for j, cluster in enumerate(fitted.summary["clusters"]):
        rows = [row["index"] for row in cluster["typical_rows"]]
        assert np.array_equal(
            fitted.distances[rows], np.sort(fitted.distances[fitted.labels == j])[:3]
        )
        assert cluster["typical_rows"][0]["values"] == customers().iloc[rows[0], :3].to_dict()


def test_a_small_cluster_of_a_large_table_is_described_too(monkeypatch):
    monkeypatch.setattr(sample, "_ROWS", 200)
    frame = customers(sizes=(3000, 2000, 30))
    summary = fit_table(frame, 3).summary
    assert summary["clusters"][2]["numbers"]["age"]["median"] == frame["age"][-30:].median()
    assert summary["overall"]["numbers"]["spend"]["high"] < 200


def test_an_outlier_is_explained_by_its_values(fitted):
    later = customers(1)[:2].assign(age=[25, 250], spend=[-300, 500], plan="a")
    result = fitted.model.predict(later)
    (reason,) = result.explain(0)
    usual = fitted.summary["clusters"][0]["numbers"]["spend"]
    assert reason == {"column": "spend", "value": -300, "usual": [usual["low"], usual["high"]]}
    assert result.explain(1)[0]["column"] == "age"
    assert result.to_frame(reasons=True)["outlier_reason"][0].startswith("spend is -300, usually ")
    assert "spend is -300, usually" in str(result) and "spend is -300, usually" in result.to_html()


@pytest.mark.parametrize("seed", range(6))
def test_a_stone_with_no_sides_is_blamed_on_a_side(seed):
    rng = np.random.default_rng(0)
    sides = rng.uniform(4, 8.5, (2000, 1)) + rng.normal(0, 0.05, (2000, 3))
    frame = pd.DataFrame(sides, columns=list("xyz")).assign(carat=sides.prod(axis=1) / 260)
    frame.loc[frame["carat"].idxmax(), ["x", "y", "z"]] = 0
    result = fit_table(frame, 5, n_outliers=1, random_state=seed)
    blame = result.to_frame()["outlier_column"].dropna()
    assert blame.index == [frame["carat"].idxmax()] and blame.item() in "xyz"


@pytest.mark.parametrize("sizes", [(1, 0, 0), (6, 2, 2), (30, 20, 10), (3000, 2000, 1000)])
def test_a_table_like_the_first_has_not_drifted(fitted, sizes):
    for seed in range(1, 6):
        assert fitted.model.predict(customers(seed, sizes)).summary["drift"]["signs"] == []
    assert fitted.summary["drift"] is None


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda frame: frame.assign(spend=frame["spend"] + 50), "spend is above"),
        (lambda frame: frame.assign(age=frame["age"] - 5), "the median distance is"),
        (lambda frame: frame[250:], "cluster 0 has 14."),
        (lambda frame: frame.replace("gold", "platinum"), "plan has a new or rare value in 1"),
        (
            lambda frame: frame.assign(age=frame["age"].mask(frame.index % 12 == 0, 999)),
            "are outliers",
        ),
    ],
)
def test_drift_is_told(fitted, change, sign):
    result = fitted.model.predict(change(customers(1)))
    assert result.summary["drift"]["drifted"] and sign in str(result.summary["drift"]["signs"])
    assert "has drifted" in str(result) and "% in the fit" in str(result)


@pytest.mark.parametrize(
    ("name", "change", "sign"),
    [
        ("score", lambda cells: cells.where(cells.index % 20 == 0), "score is missing in 95%"),
        ("side", lambda cells: cells.where(cells.index % 20 == 0), "side is missing in 95%"),
        ("side", lambda cells: "left", "side is "),
        ("flag", lambda cells: 0, "flag is "),
        ("score", lambda cells: 0.0, "in 100% of rows, against 50%"),
        ("optional", lambda cells: cells.fillna(cells.shift()), "optional is missing in 0%"),
    ],
)
def test_drift_that_moves_no_row_far_is_told_by_its_column(name, change, sign):
    def table(seed):
        rng = np.random.default_rng(seed + 9)
        return customers(seed).assign(
            score=rng.normal(size=600),
            side=rng.choice(["left", "right"], 600),
            flag=rng.integers(2, size=600),
            optional=np.where(np.arange(600) % 2, np.nan, rng.normal(size=600)),
        )

    model, later = fit_table(table(0), 3).model, table(1)
    assert model.predict(later).summary["drift"]["signs"] == []
    signs = model.predict(later.assign(**{name: change(later[name])})).summary["drift"]["signs"]
    assert [text for text in signs if text.startswith(name) and sign in text]


def test_a_wide_array_gives_labels_alone_and_a_short_summary(command, tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 100))
    np.save(tmp_path / "v.npy", X), np.save(tmp_path / "narrow.npy", X[:, :2])

    def width(*arguments):
        return pd.read_csv(io.StringIO(command("fit", *arguments, "-k", 3)[1])).shape[1]

    assert (width("v.npy"), width("v.npy", "--with-cells"), width("v.npy", "--reasons")) == (
        4,
        104,
        5,
    )
    assert (width("narrow.npy"), width("narrow.npy", "--labels-only")) == (6, 4)
    assert command("fit", "v.npy", "-k", 3)[2].count("\n") < 12


def shoppers(seed):
    rng, truth = np.random.default_rng(seed), np.repeat(range(5), [80, 40, 35, 23, 22])
    X = np.array([[55, 50], [86, 82], [88, 17], [26, 21], [26, 79]])[truth] + rng.normal(
        0, 8, (200, 2)
    )
    frame = pd.DataFrame(X.round(), columns=["income", "score"])
    return frame.assign(age=rng.integers(18, 70, 200), gender=rng.choice(["f", "m"], 200))


def test_explore_gives_one_answer_that_its_table_shows():
    for seed in range(3):
        found = explore_table(shoppers(0), range(1, 11), 0, random_state=seed)
        assert found.n_clusters == 5 == 1 + np.nanargmax(found.exploration.bends)
        assert max(gap["n_clusters"] for gap in found.summary["gaps"] if gap["gap"] > 2) == 5


def test_explore_is_brief_and_sees_no_clusters_in_noise(command, file):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3))).add_prefix("c")
    _, out, err = command("explore", file(frame.to_csv(index=False)), "-k", "1-12")
    assert out == "" and err.count("\n") < 20 and "weak suggestion" in err


def test_a_sentence_names_the_column_in_which_a_cluster_is_in_the_middle():
    truth = np.repeat(range(3), 100)
    X = np.array([[0, 0], [0, 10], [10, 20]])[truth] + np.random.default_rng(0).normal(
        size=(300, 2)
    )
    result = fit_table(pd.DataFrame(X, columns=["orders", "spend"]), 3)
    said = result.summary["clusters"][result.labels[100]]["description"]
    assert said.startswith("orders below the rest") and "; spend mostly 8." in said
