"""What was read, used and found, in JSON's types. The terminal and the report both show this."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from fastclust.tables.explain.described import cells_at
from fastclust.tables.explain.drift import find_drift
from fastclust.tables.explain.result import Result
from fastclust.tables.explain.segments import MISSING, find_traits, sentences, typical_rows
from fastclust.tables.explain.wording import as_value
from fastclust.tables.options import counted, shown
from fastclust.tables.prepare.encoding import CATEGORY, VECTOR, Encoding
from fastclust.tables.prepare.intake import Intake
from fastclust.tables.read.spelling import as_text
from fastclust.tables.scaling import SCALES
from fastclust_kernels.arrays import F64, I64


def reading_summary(read: Intake | Result, names: list[str], encoding: Encoding) -> dict[str, Any]:
    """Describe the input, and how the columns with these names are used."""
    scan = read.scan
    used = [scan.profiles[j] for j in read.positions]
    holes = {}
    for column in used:
        if first := min(filter(None, [column.first_hole, column.first_bad]), default=None):
            count = scan.n_rows - column.numbers
            holes[column.name] = {"count": count, "first_row": first.row, "first_cell": first.text}
    notes = list(scan.notes)
    for column in used:
        if bad := column.first_bad:
            notes.append(
                f"Counted {counted(column.bad, 'unreadable cell')} of {shown(column.name)} as "
                f"missing, first {shown(bad.text)} in row {bad.row}."
            )
    pairs = list(zip(names, encoding.columns, strict=True))
    return {
        "source": scan.table.title,
        "sheet": scan.table.sheet,
        "rows": scan.n_rows,
        "columns": names,
        "kinds": {name: column.kind for name, column in pairs},
        "categories": {name: list(column.levels) for name, column in pairs if column.levels},
        "transforms": {name: "logarithm" for name, column in pairs if column.log},
        "described": [scan.table.names[j] for j in read.described],
        "left_out": read.left_out,
        "holes": holes,
        "notes": notes,
    }


def _by_column(result: Result, values: F64, vectors: bool) -> dict[str, Any]:
    """Name a row's values. Categories are given as their text."""
    encoding, named = result.model.encoding, dict[str, Any]()
    starts, numbers = encoding.value_starts.tolist(), values.tolist()
    for c, (name, column) in enumerate(zip(result.model.columns, encoding.columns, strict=True)):
        value = numbers[starts[c]]
        if column.kind == CATEGORY:
            levels = result.scan.levels[result.positions[c]].names
            named[name] = None if math.isnan(value) else levels[int(value)]
        elif column.kind != VECTOR:
            named[name] = as_value(value, column)
        elif vectors:
            named[name] = numbers[starts[c] : starts[c + 1]]
    return named


def _center(result: Result, values: F64, scaled: F64) -> dict[str, Any]:
    """Return a centre in the table's units, with the commonest value of each category."""
    center, encoding = _by_column(result, values, vectors=True), result.model.encoding
    for c in encoding.columns_of(CATEGORY):
        levels = [*encoding.columns[c].levels, MISSING]
        center[result.model.columns[c]] = levels[scaled[encoding.span(c)].argmax()]
    return center


class _Described:
    """The cells of the described columns, in the sample and in the farthest rows."""

    def __init__(self, result: Result) -> None:
        self._indices = result.sample.indices
        if result.described:
            self._indices = np.union1d(self._indices, result.farthest)
        cells = cells_at(result.scan, self._indices, result.described)
        self._cells = {result.scan.table.names[j]: cells[j] for j in cells}

    def in_rows(self, indices: I64) -> dict[str, pa.Array]:
        return {
            name: c.take(self._indices.searchsorted(indices)) for name, c in self._cells.items()
        }

    def in_row(self, index: int) -> dict[str, str]:
        return {name: as_text(c)[0].as_py() for name, c in self.in_rows(np.array([index])).items()}


def _rows(result: Result, indices: I64, described: _Described) -> list[dict[str, Any]]:
    """Return some rows of the sample, each with its number in the table and its index from 0."""
    sample = result.sample
    return [
        {
            "row": result.scan.row_number(index),
            "index": int(index),
            "values": _by_column(result, values, vectors=False),
            "described": described.in_row(index),
        }
        for index, values in zip(
            indices, sample.values[sample.indices.searchsorted(indices)], strict=True
        )
    ]


def _segments(result: Result, described: _Described) -> dict[str, Any]:
    model, sizes = result.model, result.sample.sizes
    traits = find_traits(result, described.in_rows(result.sample.indices))
    numbers = [trait for trait in traits if trait.levels is None]
    categories = [trait for trait in traits if trait.levels is not None]
    parts = sentences(traits, sizes), model.centers, model.scaled_centers, typical_rows(result)
    clusters = [
        {
            "cluster": j,
            "rows": int(sizes[j]),
            "description": sentence,
            "center": _center(result, center, scaled),
            "numbers": {trait.name: trait.clusters[j] for trait in numbers},
            "categories": {trait.name: trait.clusters[j] for trait in categories},
            "typical_rows": _rows(result, typical, described),
        }
        for j, (sentence, center, scaled, typical) in enumerate(zip(*parts, strict=True))
    ]
    telling = sorted(traits, key=lambda trait: -round(float(np.abs(trait.contrasts) @ sizes), 6))
    return {
        "overall": {
            "numbers": {trait.name: trait.overall for trait in numbers},
            "categories": {trait.name: trait.overall for trait in categories},
        },
        "clusters": clusters,
        "telling_columns": [trait.name for trait in telling],
    }


def _farthest(result: Result, described: _Described) -> list[dict[str, Any]]:
    rows = [
        {
            "row": result.scan.row_number(index),
            "index": index,
            "distance": float(result.distances[index]),
            "nearest_cluster": int(result.nearest[index]),
            "reasons": reasons,
            "described": described.in_row(index),
        }
        for index, reasons in zip(
            result.farthest.tolist(), result.reasons(result.farthest), strict=True
        )
    ]
    return sorted(rows, key=lambda row: -row["distance"])


def summarise(result: Result) -> dict[str, Any]:
    """Describe the input and the result."""
    model, encoding = result.model, result.model.encoding
    summary = reading_summary(result, model.columns, encoding)
    blank = result.scores.rows_without_cells
    unlabelled = 0 if model.labels_blank_rows else blank
    if blank:
        fate = "is labelled -1, but is no outlier" if unlabelled else "gets a likely cluster"
        lack = "only zeros or blanks in" if model.by_direction else "none of"
        summary["notes"].append(
            f"Found {counted(blank, 'row')} with {lack} the columns used: such a row has "
            f"no distance and {fate}."
        )
    if any(name[-1].isdigit() for name in result.added):
        summary["notes"].append(
            f"Some names were taken, so the new columns are {', '.join(result.added)}."
        )
    spreads = zip(
        model.columns, model.scaling.spread[encoding.feature_starts[:-1]].tolist(), strict=True
    )
    described = _Described(result)
    return summary | {
        "rows_far_beyond": result.scores.rows_far_beyond,
        "rows_with_holes": result.scores.rows_with_holes - unlabelled,
        "rows_without_data": blank,
        "method": type(model.estimator).__name__,
        "scale": model.scale,
        "spreads": dict(spreads),
        "outliers": result.scan.n_rows - int(result.sample.sizes.sum()) - unlabelled,
        "threshold": model.threshold if math.isfinite(model.threshold) else None,
        **_segments(result, described),
        "farthest_rows": _farthest(result, described),
        "drift": None
        if result.is_fit or not model.training
        else find_drift(result, model.training),
        "added_columns": result.added,
    }


def hole_text(hole: dict[str, Any]) -> str:
    cell = shown(hole["first_cell"]) + " " if hole["first_cell"].strip() else ""
    return f"{hole['count']:,}, first {cell}in row {hole['first_row']}"


def findings(summary: dict[str, Any]) -> list[str]:
    """Say in a few sentences what was found."""
    n, m, holes = summary["rows"], summary["outliers"], summary["rows_with_holes"]
    has_numbers = set(summary["kinds"].values()) != {CATEGORY}
    scaled = f"; {SCALES[summary['scale']]}" if has_numbers else ""
    found = [
        f"{counted(len(summary['clusters']), 'cluster')} by {summary['method']} and "
        f"{counted(m, 'outlier')} ({m / n:.2%}){scaled}."
    ]
    if holes:
        found.append(
            f"{counted(holes, 'row')} with missing values, clustered on the cells that are there."
        )
    if drift := summary["drift"]:
        signs = drift["signs"][:6] + ["and more"] * (len(drift["signs"]) > 6)
        found.append(
            f"This table has drifted from the fit: {'; '.join(signs)}."
            if signs
            else "No drift: any change in shares and distances is small, or within chance."
        )
    return found
