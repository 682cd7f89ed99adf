"""From a source to the rows that a fit sees: read, choose columns, and sample if need be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.phases import phase
from fastclust.tables.prepare import categories
from fastclust.tables.prepare.columns import (
    check_readable,
    find_coordinates,
    may_be_category,
    reason_to_leave_out,
)
from fastclust.tables.prepare.encoding import DATE, NUMBER, VECTOR, Column, Encoding
from fastclust.tables.prepare.preparation import Preparer
from fastclust.tables.read.dates import Dates, holds_dates
from fastclust.tables.read.levels import Levels
from fastclust.tables.read.scan import Readers, Scan
from fastclust.tables.read.sources import open_table
from fastclust.tables.read.table import Table
from fastclust.tables.read.vectors import Vectors
from fastclust.tables.scaling import SCALES, Rows, spread_out
from fastclust.tables.spool import scratch
from fastclust_kernels.arrays import F64, I64

MOST_ROWS, MOST_CELLS = 2_000_000, 1 << 25
Names = str | Sequence[str] | None


class Choice(NamedTuple):
    """What the user said about columns, and what the method can take."""

    columns: Names = None
    exclude: Names = None
    weights: str | None = None
    categorical: Names = None
    dates: Names = None
    prefers_numbers: bool = False
    """Whether categories are used only if named, or if there is nothing else."""
    on_the_globe: bool = False


@dataclass
class Intake:
    scan: Scan
    positions: list[int]
    encoding: Encoding
    left_out: dict[str, str]
    described: list[int]
    """The categories that are not used, but help to say what a cluster is."""
    weights: F64 | None
    on_the_globe: bool

    @property
    def columns(self) -> list[str]:
        return [self.scan.table.names[j] for j in self.positions]

    @property
    def total_weight(self) -> float:
        return float(self.scan.n_rows if self.weights is None else self.weights.sum())

    def outlier_weight(self, n_outliers: Any) -> float:
        """Turn a count or a share of the whole table into weight."""
        weights = self.weights
        whole = weights is None or all(
            (weights[rows] % 1 == 0).all() for rows in self.scan.slices()
        )
        return parameters.outlier_weight(n_outliers, self.total_weight, whole)

    def sample(self, size: int | None, seed: int) -> tuple[Rows, I64, bool]:
        """Return the values of the rows to fit, their indices, and whether they are a sample."""
        n, d = self.scan.n_rows, self.encoding.n_features
        size = min(MOST_ROWS, MOST_CELLS // d) if size is None else parameters.whole("sample", size)
        check_memory(32.0 * min(n, size) * d, f"A sample of {size:,} rows", "Lower --sample.")
        indices = spread_out(n, size, seed)
        if n > size:
            self.scan.notes.append(
                f"Fitted to a sample of {size:,} rows (--sample sets it), then labelled all rows."
            )
        weights = np.ones(len(indices)) if self.weights is None else self.weights[indices]
        rows = Rows(self.scan.take(indices, self.positions), weights)
        usable = (weights > 0) & ~np.isnan(rows.X).all(axis=1)
        if not usable.any():
            raise TableError("No row has both a number and a weight above zero.")
        return (
            (rows, indices, n > size)
            if usable.all()
            else (rows.where(usable), indices[usable], n > size)
        )

    def _default_scale(self, rows: Rows) -> str:
        is_matrix = self.scan.table.is_matrix
        if self.on_the_globe:
            in_radians = is_matrix and not (np.abs(rows.X) > [math.pi / 2, 2 * math.pi]).any()
            return "none" if in_radians else "degrees"
        return "none" if is_matrix or self.encoding.kinds.tolist() == [VECTOR] else "auto"

    def preparer(self, rows: Rows, scale: str | None, transform: Names, seed: int) -> Preparer:
        """Settle the options ``scale`` and ``transform``, and survey the rows."""
        scales = ["auto", *(name for name in SCALES if name != "degrees" or self.on_the_globe)]
        scale = (
            self._default_scale(rows)
            if scale is None
            else parameters.choice("scale", scale, scales)
        )
        table, forced = self.scan.table, None
        if _is_word(table, transform, "none") or (transform is None and scale != "auto"):
            forced = []
        elif transform is not None and not _is_word(table, transform, "auto"):
            places = {
                j: c for c, j in enumerate(self.positions) if self.encoding.kinds[c] == NUMBER
            }
            for j in (named := _named(table, transform, "--transform")):
                if j not in places:
                    raise TableError(
                        f"--transform names {shown(table.names[j])}, "
                        "which is no column of numbers in use."
                    )
            forced = [places[j] for j in named]
        return Preparer(rows, self.encoding, scale, forced, seed)


def _listed(names: Names) -> list[str]:
    return list(map(str, [names] if isinstance(names, str) else [] if names is None else names))


def _is_word(table: Table, names: Names, word: str) -> bool:
    """Tell whether an option that takes columns was given a word such as "none" instead."""
    return _listed(names) == [word] and not table.has(word)


def _named(table: Table, names: Names, option: str) -> list[int]:
    """Find columns given as a list, or with commas between them; a name may hold commas too."""
    parts: list[str] = []
    for name in _listed(names):
        parts += [name] if table.has(name) else name.split(",")
    return list(dict.fromkeys(table.positions(parts, f"{option} names")))


def _weights(scan: Scan, position: int) -> F64:
    profile = scan.profiles[position]
    check_readable(profile, scan.notation)
    fault: tuple[int, str] | None = profile.first_bad or profile.first_hole
    weights = scratch(scan.n_rows, np.float64)
    for rows, values in scan.blocks([position]):
        weights[rows] = values[:, 0]
        if fault is None and (negative := np.flatnonzero(values[:, 0] < 0)).size:
            fault = scan.row_number(rows.start + negative[0]), f"{values[negative[0], 0]:g}"
    if fault:
        raise TableError(
            f"Row {fault[0]}, column {shown(profile.name)} holds {shown(fault[1])}, "
            "but every weight must be a number that is not negative."
        )
    if not 0 < profile.total < np.inf:
        raise TableError(f"The weights in {shown(profile.name)} add up to {profile.total:g}.")
    return weights


def _numeric_column(scan: Scan, position: int, way_out: str) -> Column:
    profile = scan.profiles[position]
    check_readable(profile, scan.notation, way_out)
    if not profile.numbers:
        raise TableError(f"Column {shown(profile.name)} has no numbers.")
    if isinstance(profile.reader, Dates):
        return Column(DATE, date_format=profile.reader.form)
    return Column(VECTOR, profile.width) if isinstance(profile.reader, Vectors) else Column()


def _judge(
    scan: Scan, candidates: list[int], named: set[int], takes_categories: bool
) -> dict[int, Column | str]:
    """Return how to use each column, or why it is left out."""
    verdicts: dict[int, Column | str] = {}
    is_matrix = scan.table.is_matrix
    texts = [j for j in candidates if not is_matrix and may_be_category(scan, j)]
    scan.follow_levels([j for j in texts if takes_categories or j not in named])
    for j in candidates:
        if j in scan.categories:  # the user said so
            verdicts[j] = categories.as_column(scan, j)
        elif j in texts and (takes_categories or j not in named):
            reason = categories.reason_against(scan, j, j in named)
            if reason and j in named:
                name = shown(scan.table.names[j])
                raise TableError(
                    f"Column {name} holds {reason}, so it is neither numbers nor categories. "
                    "--categorical uses its commonest values."
                )
            verdicts[j] = reason or (
                categories.as_column(scan, j) if takes_categories else "categories"
            )
        elif j not in named and not is_matrix and (reason := reason_to_leave_out(scan, j)):
            verdicts[j] = reason
        else:
            way_out = " --exclude leaves a column out, and --categorical reads it as categories."
            verdicts[j] = _numeric_column(scan, j, "" if j in named else way_out)
    return verdicts


def take_in(source: Any, choice: Choice, verbose: bool, reading: Any) -> Intake:
    """Read a table and decide which of its columns to use, and how."""
    options = ReadOptions(**reading)
    table = open_table(source, options)
    takes_categories = not _is_word(table, choice.categorical, "none")
    coded = _named(table, choice.categorical, "--categorical") if takes_categories else []
    asked, dated = (
        _named(table, choice.columns, "--columns"),
        _named(table, choice.dates, "--dates"),
    )
    reasons = dict.fromkeys(_named(table, choice.exclude, "--exclude"), "excluded")
    weighing = (
        [] if choice.weights is None else table.positions([str(choice.weights)], "--weights names")
    )
    reasons |= dict.fromkeys(weighing, "weights")
    if choice.on_the_globe:
        asked = find_coordinates(
            table, [j for j in asked or range(len(table.names)) if j not in reasons]
        )
    named = [*asked, *coded, *dated]
    if asked:
        why = "not a coordinate" if choice.on_the_globe else "not in --columns"
        reasons = dict.fromkeys(set(range(len(table.names))) - set(named), why) | reasons
    candidates = [
        j for j in dict.fromkeys(named if asked else range(len(table.names))) if j not in reasons
    ]

    if asked and (first := next(table.read(), None)):
        dated += [j for j in asked if holds_dates(first.columns[j])]
    readers: Readers = {j: Dates(table.names[j]) for j in dated if j in candidates}
    readers |= {j: Levels(options.missing, most=math.inf) for j in coded if j in candidates}
    readers |= categories.watchers(
        table, [j for j in sorted(reasons) if j not in weighing], options
    )
    with phase("reading", verbose) as advance:
        scan = Scan(table, candidates + weighing, options, advance, readers)

    verdicts = _judge(scan, candidates, set(named), takes_categories)
    used = {j: verdict for j, verdict in verdicts.items() if isinstance(verdict, Column)}
    if choice.prefers_numbers and not all(column.levels for column in used.values()):
        spare = [j for j, column in used.items() if column.levels and j not in named]
        reasons |= dict.fromkeys(spare, "categories, which this method takes only by name")
    reasons |= {j: verdict for j, verdict in verdicts.items() if isinstance(verdict, str)}
    left_out = {table.names[j]: reasons[j] for j in sorted(reasons)}
    positions = [j for j in used if j not in reasons]
    if not positions:
        listed = ", ".join(f"{shown(name)} ({why})" for name, why in list(left_out.items())[:12])
        hint = "--columns picks columns" if len(table.names) > 1 else "check the --delimiter"
        raise TableError(f"There is no column to cluster on in {table.title}: {listed}; {hint}.")
    weights = _weights(scan, *weighing) if weighing else None
    described = categories.worth_describing(scan, sorted(set(reasons) - set(weighing)))
    scan.read_as_categories([*described, *(j for j in positions if used[j].levels)])
    encoding = Encoding([used[j] for j in positions])
    return Intake(scan, positions, encoding, left_out, described, weights, choice.on_the_globe)
