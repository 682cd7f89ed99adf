"""Reading a later table as a model's own was read: its columns, marks, levels and dates."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastclust.tables.fitted import Fitted
from fastclust.tables.options import ReadOptions, TableError, counted, shown
from fastclust.tables.phases import phase
from fastclust.tables.prepare.columns import check_readable
from fastclust.tables.prepare.encoding import CATEGORY, DATE, VECTOR
from fastclust.tables.read.dates import Dates
from fastclust.tables.read.levels import Levels
from fastclust.tables.read.marks import Precedent
from fastclust.tables.read.scan import Readers, Scan
from fastclust.tables.read.sources import open_table
from fastclust.tables.read.table import Table, default_name
from fastclust.tables.read.vectors import Vectors


def _readers(model: Fitted, source: Table, positions: list[int], options: ReadOptions) -> Readers:
    readers: Readers = {}
    for j, column in zip(positions, model.encoding.columns, strict=True):
        if column.kind == CATEGORY:
            readers[j] = Levels(options.missing, column.levels, math.inf)
        elif column.kind == DATE:
            readers[j] = Dates(source.names[j], column.date_format)
        elif column.kind == VECTOR:
            readers[j] = Vectors(column.length)
    return readers


def _check_columns(model: Fitted, scan: Scan, positions: list[int]) -> None:
    """Refuse unreadable cells, and note what the model has to do without."""
    for j, column in zip(positions, model.encoding.columns, strict=True):
        profile = scan.profiles[j]
        check_readable(profile, scan)
        if profile.width != column.length:
            raise TableError(
                f"Column {shown(profile.name)} holds lists, and the model needs numbers."
            )
        if not profile.numbers:
            scan.notes.append(f"Column {shown(profile.name)} is empty.")
        if column.levels and (count := scan.levels[j].counts[len(column.levels) :].sum()):
            scan.notes.append(
                f"In {counted(int(count), 'row')}, {shown(profile.name)} has a value that was "
                f"rare or absent in the fit, such as "
                f"{shown(scan.levels[j].names[len(column.levels)])}."
            )


def _find_columns(model: Fitted, source: Table) -> list[int]:
    """Return where the model's columns are in another table."""
    width, numbered = len(source.names), list(map(str, range(model.width)))
    unnamed = list(map(default_name, range(model.width)))
    for ours, theirs in ((numbered, unnamed), (unnamed, numbered)):  # X and pd.DataFrame(X)
        if source.names == theirs and set(model.columns) <= set(ours):
            places = {name: j for j, name in enumerate(ours)}
            return [places[name] for name in model.columns]
    positions = source.positions(model.columns, "The model needs")
    if source.unnamed & set(positions) and width > model.width:
        raise TableError(
            f"The model was fitted to {model.width} columns, and {source.title} has {width}, "
            "without names to choose by."
        )
    taken: dict[int, str] = {}
    for name, j in zip(model.columns, positions, strict=True):
        if taken.setdefault(j, name) != name:
            raise TableError(
                f"The model needs both {shown(taken[j])} and {shown(name)}, and "
                f"{source.title} has only {shown(source.names[j])}."
            )
    for j, name in taken.items():
        if width != model.width and any(twin not in taken for twin in source.twins(j)):
            raise TableError(f"The model needs {shown(name)}, which {source.title} has twice.")
    return positions


def _precedent(model: Fitted, names: list[str]) -> Precedent:
    """Return what tells 20.100 from 20100, for the model's columns under these names."""
    if (training := model.training) is not None:
        sizes = dict(zip(names, map(tuple, training.sizes.T), strict=True))
        return Precedent(training.decimal, training.grouped, sizes)
    margin = 3 * model.scaling.spread * (model.scale != "none")
    low = np.maximum(np.abs(model.centers).min(axis=0) - margin, 0)
    high = np.maximum(np.abs(model.centers).max(axis=0) + margin, 1)
    return Precedent(".", False, dict(zip(names, zip(low, high, strict=True), strict=True)))


def read_for(model: Fitted, table: Any, verbose: bool, reading: Any) -> tuple[Scan, list[int]]:
    """Read the model's columns, and no others. Return them, and where they are in the table."""
    options = ReadOptions(**reading)
    if (training := model.training) is not None:
        options = replace(
            options,
            missing=[*training.missing, *options.missing],
            units=[*training.units, *options.units],
            lenient=reading.get("lenient", training.lenient),
        )
    source = open_table(table, options)
    positions = _find_columns(model, source)
    precedent = _precedent(model, [source.names[j] for j in positions])
    readers = _readers(model, source, positions, options)
    with phase("reading", verbose) as advance:
        scan = Scan(source, positions, options, advance, readers, precedent)
    _check_columns(model, scan, positions)
    return scan, positions
