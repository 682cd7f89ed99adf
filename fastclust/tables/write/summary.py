"""What was read, used and found: as data, and as text for a terminal."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust.tables.options import counted, shown

if TYPE_CHECKING:
    from fastclust.tables.labelled import Labelled
    from fastclust.tables.prepare.intake import Intake

SCALED = {
    "clusters": "each column divided by its spread within clusters",
    "robust": "each column divided by its robust spread",
    "standard": "each column divided by its standard deviation",
    "none": "columns not scaled",
}
_LISTED, _WIDTH = 40, 100


def reading_summary(read: "Intake | Labelled") -> dict[str, Any]:
    """Describe the input."""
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
    return {
        "source": scan.table.title,
        "sheet": scan.table.sheet,
        "rows": scan.n_rows,
        "columns": [column.name for column in used],
        "left_out": read.left_out,
        "holes": holes,
        "notes": notes,
    }


def summarise(result: "Labelled") -> dict[str, Any]:
    """Describe the input and the result."""
    model, summary = result.model, reading_summary(result)
    counts = np.zeros(len(model.numbers) + 1, np.int64)
    for rows in result.scan.slices():
        counts += np.bincount(result.labels[rows] + 1, minlength=len(counts))
    if blank := result.scores.rows_without_cells:
        summary["notes"].append(
            f"Found {counted(blank, 'row')} with none of the columns used: such a row gets a "
            "likely cluster and no distance."
        )
    if any(name[-1].isdigit() for name in result.added):
        summary["notes"].append(
            f"Some names were taken, so the new columns are {', '.join(result.added)}."
        )
    return summary | {
        "rows_far_beyond": result.scores.rows_far_beyond,
        "rows_with_holes": result.scores.rows_with_holes,
        "method": type(model.estimator).__name__,
        "scale": model.scale,
        "spreads": dict(zip(model.columns, model.scaling.spread.tolist(), strict=True)),
        "outliers": int(counts[0]),
        "threshold": model.threshold if math.isfinite(model.threshold) else None,
        "clusters": [
            {"cluster": j, "rows": size, "center": dict(zip(model.columns, center, strict=True))}
            for j, (size, center) in enumerate(
                zip(counts[1:].tolist(), model.centers.tolist(), strict=True)
            )
        ],
        "added_columns": result.added,
    }


def figure(value: float, spread: float) -> str:
    """Write a value with the digits that matter beside its column's spread."""
    size = min(spread, abs(value) or spread) if spread == 1 else spread
    decimals = max(0, 2 - math.floor(math.log10(size)))
    return f"{value:z,.{decimals}f}" if abs(value) < 1e12 and decimals < 9 else f"{value:.6g}"


def printable(text: str) -> str:
    """Keep a user's text from sending codes to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _listing(label: str, items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - _LISTED:,} more"] * (len(items) > _LISTED)
    # Lines break between items only, so that a name can be searched for.
    text = ", ".join(printable(item).replace(" ", "\0") for item in [*items[:_LISTED], *more])
    lines = textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=f"{label + ':':<10}",
        subsequent_indent=" " * 10,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out a table, with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def hole_text(hole: dict[str, Any]) -> str:
    cell = shown(hole["first_cell"]) + " " if hole["first_cell"].strip() else ""
    return f"{hole['count']:,}, first {cell}in row {hole['first_row']}"


def reading_lines(summary: dict[str, Any]) -> list[str]:
    return [
        f"Read {counted(summary['rows'], 'row')} from {printable(summary['source'])}.",
        *_listing("Used", summary["columns"]),
        *_listing("Left out", [f"{name} ({why})" for name, why in summary["left_out"].items()]),
        *_listing("Holes", [f"{name} ({hole_text(h)})" for name, h in summary["holes"].items()]),
        *(f"Note:     {printable(note)}" for note in summary["notes"]),
    ]


def findings(summary: dict[str, Any]) -> list[str]:
    """Say in a sentence or two what was found."""
    n, m, holes = summary["rows"], summary["outliers"], summary["rows_with_holes"]
    found = (
        f"{counted(len(summary['clusters']), 'cluster')} by {summary['method']} and "
        f"{counted(m, 'outlier')} ({m / n:.2%}); {SCALED[summary['scale']]}."
    )
    with_holes = f"{counted(holes, 'row')} with holes, clustered on the cells that are there."
    return [found, with_holes] if holes else [found]


def as_text(summary: dict[str, Any]) -> str:
    """Write a summary for a terminal. Tables of many clusters or columns are cut short."""
    clusters, spreads = summary["clusters"][:_LISTED], list(summary["spreads"].items())[:_LISTED]
    rows = [
        ["cluster", *(str(cluster["cluster"]) for cluster in clusters)],
        ["rows", *(f"{cluster['rows']:,}" for cluster in clusters)],
        ["share", *(f"{cluster['rows'] / summary['rows']:.1%}" for cluster in clusters)],
        *(
            [printable(name), *(figure(cluster["center"][name], spread) for cluster in clusters)]
            for name, spread in spreads
        ),
    ]
    across = aligned(list(zip(*rows, strict=True)))
    table = min(across, aligned(rows), key=lambda lines: max(len(lines[0]), _WIDTH))
    if len(clusters) < len(summary["clusters"]) or len(spreads) < len(summary["spreads"]):
        table.append("... (--json has all the centres)")
    return "\n".join([*reading_lines(summary), "", *findings(summary), "", *table])
