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
from fastclust.tables.prepare.intake import Choice, Names, take_in
from fastclust.tables.prepare.meaning import interpret
from fastclust.tables.prepare.missing import filled
from fastclust.tables.prepare.preparation import UNKNOWN_SHARE, Preparation, Preparer
from fastclust.tables.prepare.trials import Trial, stand_ins
from fastclust.tables.scaling import Rows
from fastclust.tables.write.output import write_rows
from fastclust.tables.write.summary import reading_summary
from fastclust.tables.write.terminal import Printed, aligned, reading_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_GUESS, _SCOUTED_ROWS = 12, 20_000
_FEWER, _MORE = 4, 3
"""How far to look on each side of the first bend for clusters with clear gaps."""
_GAP = 2  # the separation from which two clusters lie apart
_SHARPER = 1.5
"""A later bend that is this much sharper overrules the gaps."""
_SHOWN = 4
"""The printed table goes this far on each side of the suggestion."""


@dataclasses.dataclass(frozen=True, repr=False)
class Explored(Printed):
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
        found, k, m = self.exploration, self.n_clusters, self.n_outliers
        place, costs = (
            found.k_values.index(k),
            found.costs[:, found.m_values.index(found.n_outliers)],
        )
        sharpest = int(np.nan_to_num(found.bends).argmax())
        near = range(max(0, place - _SHOWN), min(len(costs), place + _SHOWN + 1))
        gaps = {entry["n_clusters"]: entry["gap"] for entry in self.summary["gaps"]}
        rows = [["k", "cost", "bend", "gap", ""]]
        for i in sorted({*near, sharpest}):
            figures = found.bends[i], gaps.get(found.k_values[i], math.nan)
            cells = ["" if math.isnan(x) else f"{x:.1f}" for x in figures]
            rows.append([str(found.k_values[i]), f"{costs[i]:.5g}", *cells, "<" * (i == place)])
        verdict = f"The cost bends most sharply at {found.k_values[sharpest]}"
        if self.summary["clear_gaps"]:
            verdict += f". The most clusters that all have a gap above 2 between them are {k}"
        elif found.criterion == "silhouette":
            verdict = f"The cost has no sharp bend, but the silhouette peaks at {k}"
        elif not found.clear:
            verdict = (
                "The cost bends clearly at no k, so this is a weak suggestion.\n"
                "For clusters that are not round, try the spectral method, which can find k itself"
            )
        advice = f"-k {k} --outliers {m if isinstance(m, int) else f'{100 * m:.4g}%'}"
        return "\n".join(
            [
                *reading_lines(self.summary),
                "",
                *aligned(rows),
                "",
                f"{verdict}.",
                f"To fit: {advice}",
            ]
        )

    def write_to(self, file: BinaryIO, name: str = "", *, verbose: bool = False) -> None:
        """Write the costs to an open binary file, as CSV unless ``name`` implies otherwise."""
        costs = pa.RecordBatch.from_pylist(self.exploration.table)
        write_rows(file, name, costs.column_names, [costs.columns])

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the curves of cost."""
        return self.exploration.plot(figure)


class _Suggestion(NamedTuple):
    exploration: Exploration
    preparation: Preparation
    gaps: dict[int, float]
    """For some k, the separation of the two closest clusters."""
    is_by_gaps: bool


class _Explorer(NamedTuple):
    rows: Rows
    preparer: Preparer
    weighted: bool
    power: int
    seed: int

    def prepared(self, rows: Rows, how: Preparation, k: int) -> Callable[[Any, Any], Exploration]:
        """Scale rows, and fill them as for ``k`` clusters. Return a function that explores them."""
        rows = how.scaled(rows)
        X = rows.X
        if np.isnan(X).any():
            X = filled(X, stand_ins(rows, k, UNKNOWN_SHARE, self.seed))
        weights = rows.weights if self.weighted else None
        return partial(explore, X, power=self.power, sample_weight=weights, random_state=self.seed)

    def trial(self, k: int, share: float) -> tuple[Preparation, Trial] | None:
        """Look for ``k`` clusters with gaps, first with few rows left out.

        ``share`` was estimated at the overall spreads, and may include a whole small segment.
        """
        found = self.preparer.within(k, min(share, UNKNOWN_SHARE))
        if found and not found[1].is_clear and share > UNKNOWN_SHARE:
            return self.preparer.within(k, share)
        return found

    def suggest(self, ks: Any, ms: Any) -> _Suggestion:
        plenty = min(_FIRST_GUESS, math.ceil(len(self.rows.X) / 20))
        how = self.preparer.overall(UNKNOWN_SHARE)
        scout = self.prepared(self.rows.thinned(_SCOUTED_ROWS, self.seed), how, plenty)
        first = scout(ks, "auto")
        # Overall spreads blur the bend, a small segment hardly lowers the cost, and halving a wide
        # one does. So look around the bend for the most clusters that have gaps between them.
        place = first.k_values.index(first.n_clusters) if first.clear else _MORE
        near = first.k_values[max(0, place - _FEWER) : place + _MORE + 1] or first.k_values
        share = scout(near[-1], "auto").n_outliers / first.total_weight
        fits = {k: fit for k in near if k > 1 and (fit := self.trial(k, share))}
        gaps = {k: trial.separation for k, (_, trial) in fits.items()}

        def counts(k: int) -> bool:
            """Few rows leave gaps by chance, so more clusters than a clear bend's need wider."""
            chance = math.sqrt(k / len(self.rows.X)) if first.clear and k > first.n_clusters else 0
            return fits[k][1].is_clear and gaps[k] > _GAP * (1 + chance)

        k = max(filter(counts, fits), default=0)
        if not k:
            if self.preparer.scale == "clusters":
                how = self.preparer.choose(first.n_clusters, share)
            return _Suggestion(self.prepared(self.rows, how, plenty)(ks, ms), how, gaps, False)
        run = self.prepared(self.rows, how := fits[k][0], k)
        m = run(k, "auto").n_outliers
        found = run(first.k_values, [*ms, m if isinstance(m, int) else m / self.rows.weights.sum()])
        bends = dict(zip(found.k_values, np.nan_to_num(found.bends), strict=True))
        if found.n_clusters > k and bends[found.n_clusters] > _SHARPER * max(1, bends[k]):
            return _Suggestion(found, how, gaps, False)  # more clusters, some of which touch
        m = min(found.m_values, key=lambda tried: abs(tried - m))
        return _Suggestion(
            dataclasses.replace(found, n_clusters=k, n_outliers=m, clear=True), how, gaps, True
        )


def explore_table(
    table: Any,
    n_clusters: int | Iterable[int] | None = None,
    n_outliers: float | str | Iterable[float | str] | None = None,
    *,
    power: int = 2,
    columns: Names = None,
    exclude: Names = None,
    describe: Names = None,
    categorical: Names = None,
    dates: Names = None,
    weights: str | None = None,
    scale: str | None = None,
    transform: Names = None,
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
    choice = Choice(columns, exclude, weights, categorical, dates, describe=describe)
    intake = take_in(table, choice, verbose, reading)
    interpret(intake, choice, scale)
    rows, _, sampled = intake.sample(sample, seed)
    asked: Any = SHARES if n_outliers is None else n_outliers
    ms = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    if sampled:
        total = intake.total_weight
        ms = [m if parameters.is_auto(m) else intake.outlier_weight(m) / total for m in ms]
    with phase("exploring", verbose):
        preparer = intake.preparer(rows, scale, transform, seed)
        explorer = _Explorer(rows, preparer, weights is not None, power, seed)
        found, how, gaps, has_gaps = explorer.suggest(n_clusters, ms)
    m = found.n_outliers
    if sampled or not isinstance(m, int):
        m /= found.total_weight
    summary = reading_summary(intake, intake.columns, how.encoding) | {
        "scale": how.scale,
        "clear_gaps": has_gaps,
        "gaps": [{"n_clusters": k, "gap": gap} for k, gap in gaps.items() if math.isfinite(gap)],
        "n_clusters": found.n_clusters,
        "n_outliers": m,
        "clear": found.clear,
        "costs": found.table,
    }
    return Explored(found.n_clusters, m, found, summary)
