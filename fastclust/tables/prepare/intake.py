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
from fastclust.tables.prepare.columns import (
    find_coordinates,
)
from fastclust.tables.prepare.encoding import NUMBER, VECTOR, Column, Encoding
from fastclust.tables.prepare.placeholders import placeholder_notes
from fastclust.tables.prepare.preparation import Preparer
from fastclust.tables.prepare.verdicts import judge
from fastclust.tables.prepare.weights import read_weights
from fastclust.tables.read.dates import Dates, holds_dates
from fastclust.tables.read.levels import Levels
from fastclust.tables.read.scan import Readers, Scan
from fastclust.tables.read.sources import open_table
from fastclust.tables.read.table import Table
from fastclust.tables.read.vectors import Vectors, spells_vectors
from fastclust.tables.scaling import SCALES, Rows, rows_of_only, spread_out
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
    describe: Names = None


@dataclass
class Intake:
    scan: Scan
    positions: list[int]
    encoding: Encoding
    left_out: dict[str, str]
    described: list[int]
    """The columns that are not used, but that the summary may show."""
    weights: F64 | None
    on_the_globe: bool

    @property
    def columns(self) -> list[str]:
        return [self.scan.table.names[j] for j in self.positions]

    @property
    def total_weight(self) -> float:
        return float(self.scan.n_filled if self.weights is None else self.weights.sum())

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
        usable = (weights > 0) & ~rows_of_only(np.isnan(rows.X))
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
            for j in (named := named_columns(table, transform, "--transform")):
                if j not in places:
                    raise TableError(
                        f"--transform names {shown(table.names[j])}, "
                        "which is no column of numbers in use."
                    )
            forced = [places[j] for j in named]
        return Preparer(rows, self.encoding, scale, forced, seed)


def listed_names(names: Names) -> list[str]:
    return list(map(str, [names] if isinstance(names, str) else [] if names is None else names))


def _is_word(table: Table, names: Names, word: str) -> bool:
    """Tell whether an option that takes columns was given a word such as "none" instead."""
    return listed_names(names) == [word] and not table.has(word)


def named_columns(table: Table, names: Names, option: str) -> list[int]:
    """Find columns given as a list, or with commas between them; a name may hold commas too."""
    parts: list[str] = []
    for name in listed_names(names):
        parts += [name] if table.has(name) else name.split(",")
    return list(dict.fromkeys(table.positions(parts, f"{option} names")))


class _Roles(NamedTuple):
    """The user's choice, as positions in one table."""

    candidates: list[int]
    """The columns to read, in the order in which they would be used."""
    asked: list[int]
    coded: list[int]
    dated: list[int]
    """Those named in --columns, --categorical and --dates."""
    weighing: list[int]
    described: list[int]
    reasons: dict[int, str]
    """Why each of the other columns is left out."""


def _roles(table: Table, choice: Choice, takes_categories: bool) -> _Roles:
    coded = named_columns(table, choice.categorical, "--categorical") if takes_categories else []
    asked = named_columns(table, choice.columns, "--columns")
    dated = named_columns(table, choice.dates, "--dates")
    weights = [] if choice.weights is None else [str(choice.weights)]
    weighing = table.positions(weights, "--weights names")
    reasons = dict.fromkeys(named_columns(table, choice.exclude, "--exclude"), "excluded")
    described = named_columns(table, choice.describe, "--describe")
    reasons |= dict.fromkeys(described, "described") | dict.fromkeys(weighing, "weights")
    wanted = list(range(len(table.names)))
    if choice.on_the_globe:
        asked = find_coordinates(table, [j for j in asked or wanted if j not in reasons])
    if asked:
        named = list(dict.fromkeys([*asked, *coded, *dated]))
        why = "not a coordinate" if choice.on_the_globe else "not in --columns"
        reasons, wanted = dict.fromkeys(set(wanted) - set(named), why) | reasons, named
    candidates = [j for j in wanted if j not in reasons]
    return _Roles(candidates, asked, coded, dated, weighing, described, reasons)


def _readers(table: Table, roles: _Roles, options: ReadOptions) -> Readers:
    """Text is read as dates or vectors only in a column that the user named."""
    readers: Readers = {}
    if roles.asked and (first := next(table.read(), None)):
        readers |= {j: Vectors() for j in roles.asked if spells_vectors(first.columns[j])}
        readers |= {j: Dates(table.names[j]) for j in roles.asked if holds_dates(first.columns[j])}
    readers |= {j: Dates(table.names[j]) for j in roles.dated}
    readers |= {j: Levels(options.missing, most=math.inf) for j in roles.coded}
    return {j: reader for j, reader in readers.items() if j not in roles.reasons}


def take_in(source: Any, choice: Choice, verbose: bool, reading: Any) -> Intake:
    """Read a table and decide which of its columns to use, and how."""
    options = ReadOptions(**reading)
    table = open_table(source, options)
    takes_categories = not _is_word(table, choice.categorical, "none")
    roles = _roles(table, choice, takes_categories)
    readers = _readers(table, roles, options)
    with phase("reading", verbose) as advance:
        scan = Scan(table, roles.candidates + roles.weighing, options, advance, readers)

    named = {*roles.asked, *roles.coded, *roles.dated}
    verdicts = judge(scan, roles.candidates, named, takes_categories)
    used = {j: verdict for j, verdict in verdicts.items() if isinstance(verdict, Column)}
    reasons = roles.reasons | {j: why for j, why in verdicts.items() if isinstance(why, str)}
    if choice.prefers_numbers and not all(column.levels for column in used.values()):
        spare = [j for j, column in used.items() if column.levels and j not in named]
        reasons |= dict.fromkeys(spare, "categories, which this method takes only by name")
    left_out = {table.names[j]: reasons[j] for j in sorted(reasons)}
    positions = [j for j in used if j not in reasons]
    if not positions:
        listed = ", ".join(f"{shown(name)} ({why})" for name, why in list(left_out.items())[:12])
        hint = "--columns picks columns" if len(table.names) > 1 else "check the --delimiter"
        raise TableError(f"There is no column to cluster on in {table.title}: {listed}; {hint}.")
    weights = read_weights(scan, *roles.weighing) if roles.weighing else None
    scan.read_as_categories([j for j in positions if used[j].levels])
    scan.notes += placeholder_notes(scan, [j for j in positions if used[j].kind == NUMBER])
    encoding = Encoding([used[j] for j in positions])
    return Intake(
        scan, positions, encoding, left_out, roles.described, weights, choice.on_the_globe
    )
