"""Choosing the numbers of clusters and outliers for a table."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from fastclust.evaluation.exploration import SHARES, Exploration, explore
from fastclust.support import parameters
from fastclust.tables.phases import phase
from fastclust.tables.prepare.intake import Names, take_in
from fastclust.tables.prepare.missing import filled
from fastclust.tables.scaling import (
    UNKNOWN_SHARE,
    Rows,
    Scaling,
    Survey,
    find_scaling,
    has_clear_gaps,
    stand_ins,
)
from fastclust.tables.write.output import write_rows
from fastclust.tables.write.summary import reading_lines, reading_summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_GUESS, _SCOUTED_ROWS = 12, 20_000
_CANDIDATES = 4


@dataclasses.dataclass(frozen=True, repr=False)
class Explored:
    """The result of ``explore_table``. Print it for a summary.

    Attributes
    ----------
    n_clusters : int
    n_outliers : int or float
        The suggestions, as ``fit_table`` takes them.
    exploration : Exploration
        What ``fastclust.explore`` found in the scaled rows, or in a sample of them.
    summary : dict
        What was read, used and found, in JSON's types.
    """

    n_clusters: int
    n_outliers: float
    exploration: Exploration
    summary: dict[str, Any]

    def __repr__(self) -> str:
        m = self.n_outliers
        advice = f"-k {self.n_clusters} --outliers {m if isinstance(m, int) else f'{100 * m:.4g}%'}"
        lines = [*reading_lines(self.summary), "", str(self.exploration), f"To fit: {advice}"]
        return "\n".join(lines)

    def write_to(self, file: BinaryIO, name: str = "", *, verbose: bool = False) -> None:
        """Write the costs to an open binary file, as CSV unless ``name`` implies otherwise."""
        costs = pa.RecordBatch.from_pylist(self.exploration.table)
        write_rows(file, name, costs.column_names, [costs.columns])

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the curves of cost."""
        return self.exploration.plot(figure)


class _Explorer(NamedTuple):
    rows: Rows
    survey: Survey
    scale: str
    weighted: bool
    power: int
    seed: int

    def scaling(self, k: int, share: float) -> Scaling:
        return find_scaling(self.rows, self.survey, self.scale, k, share, self.seed)

    def prepared(self, rows: Rows, k: int, share: float) -> Callable[[Any, Any], Exploration]:
        """Scale and fill rows as for ``k`` clusters. Return a function that explores them."""
        rows = rows.scaled(self.scaling(k, share))
        X = rows.X
        if np.isnan(X).any():
            X = filled(X, stand_ins(rows, k, share, self.seed))
        weights = rows.weights if self.weighted else None
        return partial(explore, X, power=self.power, sample_weight=weights, random_state=self.seed)

    def suggest(self, ks: Any, ms: Any) -> Exploration:
        # The scale and the filling of holes depend on k, so a first look has plenty of clusters.
        plenty = min(_FIRST_GUESS, math.ceil(len(self.rows.X) / 20))
        scouted = self.rows.thinned(_SCOUTED_ROWS, self.seed)
        scout = self.prepared(scouted, plenty, UNKNOWN_SHARE)
        first = scout(ks, "auto")
        # A small segment lowers the cost little, so its bend is seldom the sharpest. Go on to
        # the most clusters that still have clear gaps between them.
        later = [k for k in first.k_values if k >= max(first.n_clusters, 2)]
        for k in reversed(later[:_CANDIDATES]):
            share = scout(k, "auto").n_outliers / first.total_weight
            spread = self.scaling(k, share).spread
            if has_clear_gaps(self.rows, self.survey, spread, k, share, self.seed):
                run = self.prepared(self.rows, k, share)
                m = run(k, "auto").n_outliers
                found = run(ks, [*ms, m if isinstance(m, int) else m / self.rows.weights.sum()])
                m = min(found.m_values, key=lambda tried: abs(tried - m))
                return dataclasses.replace(found, n_clusters=k, n_outliers=m, clear=True)
        share = first.n_outliers / first.total_weight
        return self.prepared(self.rows, first.n_clusters, share)(ks, ms)


def explore_table(
    table: Any,
    n_clusters: int | Iterable[int] | None = None,
    n_outliers: float | str | Iterable[float | str] | None = None,
    *,
    power: int = 2,
    columns: Names = None,
    exclude: Names = None,
    weights: str | None = None,
    scale: str | None = None,
    sample: int | None = None,
    random_state: int = 0,
    verbose: bool = False,
    **reading: Any,
) -> Explored:
    """Suggest the numbers of clusters and outliers for a table.

    ``n_clusters``, ``n_outliers`` and ``power`` are as for ``fastclust.explore``, and the other
    parameters as for ``fit_table``.
    """
    seed = parameters.whole("random_state", random_state, 0)
    if isinstance(n_clusters, Iterable) and not isinstance(n_clusters, range):
        n_clusters = list(n_clusters)  # it is gone through more than once
    intake = take_in(table, columns, exclude, weights, verbose, reading)
    scale = intake.scale(scale)
    rows, _, sampled = intake.sample(sample, seed)
    asked: Any = SHARES if n_outliers is None else n_outliers
    ms = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    if sampled:
        total = intake.total_weight
        ms = [m if parameters.is_auto(m) else intake.outlier_weight(m) / total for m in ms]
    with phase("exploring", verbose):
        explorer = _Explorer(rows, Survey.of(rows.X), scale, weights is not None, power, seed)
        found = explorer.suggest(n_clusters, ms)
    m = found.n_outliers
    if sampled or not isinstance(m, int):
        m /= found.total_weight
    summary = reading_summary(intake) | {
        "scale": scale,
        "n_clusters": found.n_clusters,
        "n_outliers": m,
        "clear": found.clear,
        "costs": found.table,
    }
    return Explored(found.n_clusters, m, found, summary)
