"""What a table's numbers mean, which has to be settled before any of them is scaled.

Most are measurements, each in a unit of its own, and scaling puts those on one footing. It would
distort the others:

- A flag is a category with two values, however they are written. Divided by its small standard
  deviation, a rare 1 would be an outlier.
- A latitude and a longitude are one place, and share the km as their unit. An easting and a
  northing share theirs too.
- Under the cosine, the numbers of a row are together one direction, which any shift would turn.
"""

import numpy as np

from fastclust.tables.prepare import categories
from fastclust.tables.prepare.encoding import LATITUDE, NUMBER, Column, Encoding
from fastclust.tables.prepare.intake import Choice, Intake
from fastclust.tables.prepare.places import GRID_AXES, Map, is_on_grid, named_pairs, on_earth
from fastclust.tables.read.scan import Scan
from fastclust.tables.scaling import spread_out

_MAPPED_ROWS = 20_000
_ON_EARTH = 0.8
"""Columns with the names of coordinates are such if this share of their rows name a place."""


def _is_flag(scan: Scan, position: int) -> bool:
    """Tell whether a column holds just two codes: 0 and 1, 1 and 2, -1 and 1, or the like."""
    column = scan.profiles[position]
    if column.whole and (column.least, column.greatest) == (-1, 1):
        return all((values != 0).all() for _, values in scan.blocks([position]))
    return column.whole and column.greatest - column.least == 1


def _with_flags(intake: Intake, columns: dict[int, Column], choice: Choice) -> dict[int, Column]:
    scan = intake.scan
    flags = [j for j, column in columns.items() if column.kind == NUMBER and _is_flag(scan, j)]
    others = {j: column for j, column in columns.items() if j not in flags}
    if (
        choice.prefers_numbers
        and choice.columns is None
        and not all(c.levels for c in others.values())
    ):
        why = "categories, which this method takes only by name"
        intake.left_out |= {scan.table.names[j]: why for j in flags}
        return others
    scan.follow_levels(flags)
    scan.read_as_categories(flags)
    return columns | {j: categories.as_column(scan, j) for j in flags}


def _with_places(scan: Scan, columns: dict[int, Column]) -> dict[int, Column]:
    names = {j: scan.table.names[j] for j, column in columns.items() if column.kind == NUMBER}
    for latitude, longitude in named_pairs(names):
        degrees = scan.take(spread_out(scan.n_rows, _MAPPED_ROWS, 0), [latitude, longitude])
        degrees = degrees[~np.isnan(degrees).any(axis=1)]
        if on_earth(degrees).sum() > _ON_EARTH * len(degrees):
            columns = columns | {
                latitude: Column(LATITUDE),
                longitude: Column.of_longitudes(degrees)._replace(
                    partner=list(columns).index(latitude), map=Map.of(degrees)
                ),
            }
    return columns


def _with_grids(scan: Scan, columns: dict[int, Column]) -> dict[int, Column]:
    names = {j: scan.table.names[j] for j, column in columns.items() if column.kind == NUMBER}
    for north, east in named_pairs(names, GRID_AXES):
        cells = scan.take(spread_out(scan.n_rows, _MAPPED_ROWS, 0), [north, east])
        if is_on_grid([names[north], names[east]], cells):
            columns = columns | {east: Column(partner=list(columns).index(north))}
    return columns


def interpret(intake: Intake, choice: Choice, scale: str | None) -> None:
    """Tell flags and places from measurements, in the columns of ``intake``.

    The numbers of an array, and those that the user wants unscaled, are taken as they are.
    """
    scan = intake.scan
    if scan.table.is_matrix or scale == "none" or choice.on_the_globe:
        return
    columns = dict(zip(intake.positions, intake.encoding.columns, strict=True))
    if np.ravel(np.array(choice.categorical, object)).tolist() != ["none"]:
        columns = _with_flags(intake, columns, choice)
    columns = _with_grids(scan, _with_places(scan, columns))
    intake.positions, intake.encoding = list(columns), Encoding(list(columns.values()))
