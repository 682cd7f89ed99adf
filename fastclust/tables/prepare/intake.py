"""From a source to the rows that a fit sees: read, choose columns, and sample if need be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.phases import phase
from fastclust.tables.prepare.columns import check_readable, reason_to_leave_out
from fastclust.tables.read.scan import Scan
from fastclust.tables.read.sources import open_table
from fastclust.tables.read.table import Table
from fastclust.tables.scaling import SCALES, Rows, spread_out
from fastclust.tables.spool import scratch
from fastclust_kernels.arrays import F64, I64

MOST_ROWS, MOST_CELLS = 2_000_000, 1 << 25
Names = str | Sequence[str] | None


@dataclass
class Intake:
    scan: Scan
    positions: list[int]
    left_out: dict[str, str]
    weights: F64 | None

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

    def scale(self, asked: str | None) -> str:
        default = "none" if self.scan.table.is_matrix else "clusters"
        return parameters.choice("scale", default if asked is None else asked, SCALES)

    def sample(self, size: int | None, seed: int) -> tuple[Rows, I64, bool]:
        """Return the rows to fit, their indices, and whether they are a sample."""
        n, d = self.scan.n_rows, len(self.positions)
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


def _named(table: Table, names: Names, option: str) -> list[int]:
    """Find columns given as a list, or with commas between them; a name may hold commas too."""
    parts: list[str] = []
    for name in map(str, [names] if isinstance(names, str) else [] if names is None else names):
        parts += [name] if table.has(name) else name.split(",")
    return list(dict.fromkeys(table.positions(parts, f"{option} names")))


def _weights(scan: Scan, position: int) -> F64:
    profile = scan.profiles[position]
    check_readable(profile, scan.notation)
    if fault := profile.first_bad or profile.first_hole or profile.first_negative:
        raise TableError(
            f"Row {fault.row}, column {shown(profile.name)} holds {shown(fault.text)}, "
            "but every weight must be a number that is not negative."
        )
    if not 0 < profile.total < np.inf:
        raise TableError(f"The weights in {shown(profile.name)} add up to {profile.total:g}.")
    weights = scratch(scan.n_rows, np.float64)
    for rows, values in scan.blocks([position]):
        weights[rows] = values[:, 0]
    return weights


def take_in(
    source: Any, columns: Names, exclude: Names, weights: str | None, verbose: bool, reading: Any
) -> Intake:
    """Read a table and decide which of its columns to use."""
    options = ReadOptions(**reading)
    table = open_table(source, options)
    asked = _named(table, columns, "--columns")
    reasons = {}
    if columns is not None:
        reasons = dict.fromkeys(set(range(len(table.names))) - set(asked), "not in --columns")
    reasons |= dict.fromkeys(_named(table, exclude, "--exclude"), "excluded")
    weighing = [] if weights is None else table.positions([str(weights)], "--weights names")
    reasons |= dict.fromkeys(weighing, "weights")
    candidates = [j for j in asked or range(len(table.names)) if j not in reasons]
    with phase("reading", verbose) as advance:
        scan = Scan(table, candidates + weighing, options, advance)
    for j in candidates:
        profile = scan.profiles[j]
        if not (asked or table.is_matrix) and (reason := reason_to_leave_out(scan, j)):
            reasons[j] = reason
            continue
        check_readable(profile, scan.notation, "" if asked else " --exclude leaves a column out.")
        if not profile.numbers:
            raise TableError(f"Column {shown(profile.name)} has no numbers.")
    left_out = {table.names[j]: reasons[j] for j in sorted(reasons)}
    positions = [j for j in candidates if j not in reasons]
    if not positions:
        listed = ", ".join(f"{shown(name)} ({why})" for name, why in list(left_out.items())[:12])
        hint = "--columns picks columns" if len(table.names) > 1 else "check the --delimiter"
        raise TableError(f"There is no column of measurements in {table.title}: {listed}; {hint}.")
    return Intake(scan, positions, left_out, _weights(scan, *weighing) if weighing else None)
