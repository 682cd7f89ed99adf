"""Generated customer tables: ids, text, mixed units, holes and junk."""

from typing import NamedTuple

import numpy as np
import pandas as pd

SHARES = (0.45, 0.30, 0.15, 0.08, 0.02)
SPREADS = {"age": 4, "income": 20_000, "visits": 3, "basket": 15, "returns": 0.005, "tenure": 90}
KINDS = ("even", "few-columns", "noise-columns", "skewed", "correlated", "mostly-zero")


class Dirty(NamedTuple):
    frame: pd.DataFrame
    truth: np.ndarray
    """Each row's segment, or -1 for junk."""


def _centres(rng, kind):
    """Place the segments, in spreads, so that no two are closer than seven."""
    k, d = len(SHARES), len(SPREADS)
    while True:
        centres = rng.normal(0, 4, (k, d))
        if kind == "few-columns":  # each segment stands out in one or two columns
            centres = rng.uniform(6, 14, (k, d)) * (rng.random((k, d)) < 0.25)
        if kind == "noise-columns":  # half of the columns say nothing
            centres = rng.normal(0, 8, (k, d)) * (rng.permutation(d) < d // 2)
        telling = centres[:, 1:] if kind == "mostly-zero" else centres
        gaps = np.linalg.norm(telling[:, None] - telling, axis=2)[np.triu_indices(k, 1)]
        if gaps.min() > 7:
            return centres - centres.min(axis=0) + 6


def dirty_table(seed, n=30_000, junk=0.01, holes=0.02, kind="even", month=0):
    """Draw a table of five segments. Each ``month`` has new rows from the same segments."""
    centres = _centres(np.random.default_rng([seed, KINDS.index(kind)]), kind)
    rng = np.random.default_rng([seed, 100 + month])
    d = len(SPREADS)
    truth = rng.choice(len(SHARES), n, p=SHARES)
    noise = rng.normal(size=(n, d))
    if kind == "skewed":
        noise = (rng.gamma(4, size=(n, d)) - 4) / 2 * np.array([1, 0.8, 1.2, 1, 1.3])[truth, None]
    if kind == "correlated":
        noise = 0.8 * noise + 0.6 * rng.normal(size=(n, 1))
    values = (centres[truth] + noise) * list(SPREADS.values())
    if kind == "mostly-zero":
        values[:, 0] = np.where(np.isin(truth, (2, 4)), rng.uniform(5e4, 1e5, n), 0)
    low, high = values.min(axis=0), values.max(axis=0)
    missing = rng.random((n, d)) < holes

    rows = rng.choice(n, round(junk * n), replace=False)
    placeholder, slipped, scattered = np.array_split(rows, 3)
    for some, spoil in ((placeholder, lambda v: 999_999_999), (slipped, lambda v: 100 * v)):
        columns = rng.integers(kind == "mostly-zero", d, len(some))
        values[some, columns] = spoil(values[some, columns])
        missing[some, columns] = False
    values[scattered] = rng.uniform(2 * low - high, 2 * high - low, (len(scattered), d))
    truth[rows] = -1
    values[missing] = np.nan

    frame = pd.DataFrame(values, columns=list(SPREADS))
    frame = frame.round({name: 2 - int(np.log10(spread)) for name, spread in SPREADS.items()})
    frame.insert(0, "customer", [f"{row + 1:07d}" for row in range(n)])
    frame.insert(1, "region", rng.choice(["north", "south", "east", "west, coast"], n))
    return Dirty(frame, truth)
