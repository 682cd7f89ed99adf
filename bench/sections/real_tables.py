"""Real tables with the defaults: agreement with their classes, and three jobs of an analyst."""

import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

from bench import datasets
from bench.harness.cases import need_real_sets, some
from bench.harness.report import Part, Row, Table, Target
from fastclust.tables import fit_table

_RECIPES = {"standard": StandardScaler, "quantile": QuantileTransformer, "power": PowerTransformer}
_OURS = "fit_table"


def _recipe(frame: pd.DataFrame, transformer: type) -> np.ndarray:
    """Prepare a table as a user of scikit-learn would. A missing category is a category."""
    numbers = list(frame.select_dtypes("number"))
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), transformer()), numbers),
        remainder=OneHotEncoder(sparse_output=False),
    )
    with warnings.catch_warnings(action="ignore"):  # more quantiles than rows
        return prepare.fit_transform(frame)


def _agreement(path: Path, seeds: Sequence[int]) -> Row:
    frame = pd.read_csv(path).drop(columns="Customer ID", errors="ignore")
    classes = frame.pop("label")
    k = classes.nunique()
    found = {_OURS: [fit_table(path, k, exclude="label", random_state=s).labels for s in seeds]}
    for name, transformer in _RECIPES.items():
        X = _recipe(frame, transformer)
        found[name] = [KMeans(k, n_init=10, random_state=s).fit_predict(X) for s in seeds]
    return {"table": path.name.removesuffix(".csv.gz")} | {
        name: np.mean([adjusted_rand_score(classes, labels) for labels in runs])
        for name, runs in found.items()
    }


def _customers(path: Path, seeds: Sequence[int]) -> Iterator[Part]:
    spend = pd.read_csv(path)["spend"]
    best = (spend >= spend.quantile(0.99)).to_numpy()
    plain = [fit_table(path, 4, random_state=seed).labels for seed in seeds]
    smallest = min(np.bincount(labels).min() for labels in plain) / len(spend)
    yield Target("customers_rfm, k=4: the smallest segment, %", 100 * smallest, ">=", 5)
    trimmed = [fit_table(path, 4, n_outliers="auto", random_state=seed).labels for seed in seeds]
    kept = min(np.mean(labels[best] >= 0) for labels in trimmed)
    yield Target("The same with auto: the top 1% by spend that are kept, %", 100 * kept, ">=", 95)


def _diamonds(path: Path, seeds: Sequence[int]) -> Iterator[Part]:
    is_zero, blamed = pd.read_csv(path)[["x", "y", "z"]] == 0, []
    for seed in seeds:
        result = fit_table(path, 8, n_outliers=0.01, random_state=seed)
        blame = result.to_frame()["outlier_column"][is_zero.any(axis=1)]
        blamed.append(sum(side in is_zero and is_zero.at[row, side] for row, side in blame.items()))
    claim = "diamonds, k=8, 1%: stones with a side of 0 that are outliers and blamed on it"
    yield Target(claim, min(blamed), ">=", int(is_zero.any(axis=1).sum()))


def analyst(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    seeds, paths = some(range(3), options), sorted((datasets.SHARED / "labelled").glob("*.csv.gz"))
    rows = [_agreement(path, seeds) for path in some(paths, options)]
    means = {name: float(np.mean([row[name] for row in rows])) for name in (_OURS, *_RECIPES)}
    title = f"Adjusted Rand index with k the number of classes, mean of {len(seeds)} seeds"
    yield Table(title, [*rows, {"table": "mean"} | means])
    yield Target("Labelled tables: mean index", means[_OURS], ">=", 0.56)
    lead = means[_OURS] - max(means[name] for name in _RECIPES)
    yield Target("Labelled tables: lead over the best recipe", lead, ">", 0)
    yield from _customers(datasets.SHARED / "tables" / "customers_rfm.csv.gz", seeds)
    yield from _diamonds(datasets.SHARED / "tables" / "diamonds.csv.gz", seeds)
