"""A summary as text for a terminal."""

import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from fastclust.tables.explain.reasons import worded
from fastclust.tables.explain.wording import figure, shortened, span
from fastclust.tables.options import counted
from fastclust.tables.prepare.encoding import DATE, VECTOR
from fastclust.tables.read.table import default_name
from fastclust.tables.write.summary import findings, hole_text

_LISTED, _WIDTH = 40, 100
_CLUSTERS, _COLUMNS, _LEVELS, _OUTLIERS = 12, 8, 3, 5
"""The most of each that a terminal gets. The JSON and the report have more."""


def printable(text: str) -> str:
    """Keep a user's text from sending codes to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Printed:
    """A class whose ``repr`` holds a user's names, in any script."""

    def __str__(self) -> str:
        """Escape what standard output cannot take, as on Windows when it goes to a file."""
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return repr(self).encode(encoding, "backslashreplace").decode(encoding)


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


def _wrapped(text: str, start: str = "", indent: int = 2) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=start,
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
    )


def _is_bare_matrix(summary: dict[str, Any]) -> bool:
    """Tell whether the columns are many and nameless, so that no one of them means anything."""
    names = summary["columns"]
    return len(names) > _COLUMNS and names == list(map(default_name, range(len(names))))


def reading_lines(summary: dict[str, Any]) -> list[str]:
    def used(name: str, kind: str) -> str:
        if name in summary["categories"]:
            return f"{name} ({counted(len(summary['categories'][name]), 'value')})"
        return f"{name} ({kind}s)" if kind in (DATE, VECTOR) else name

    listed = [used(*pair) for pair in summary["kinds"].items()]
    return [
        f"Read {counted(summary['rows'], 'row')} from {printable(summary['source'])}.",
        *_listing("Used", [f"all {len(listed):,} columns"] if _is_bare_matrix(summary) else listed),
        *_listing("Skewed", [f"{name} ({how})" for name, how in summary["transforms"].items()]),
        *_listing("Left out", [f"{name} ({why})" for name, why in summary["left_out"].items()]),
        *_listing("Missing", [f"{name} ({hole_text(h)})" for name, h in summary["holes"].items()]),
        *(f"Note:     {printable(note)}" for note in summary["notes"]),
    ]


def _cluster_lines(summary: dict[str, Any]) -> list[str]:
    lines, drift = [], summary["drift"]
    for j, cluster in enumerate(summary["clusters"][:_LISTED]):
        before = f", {drift['cluster_shares']['fit'][j]:.1%} in the fit" if drift else ""
        share = cluster["rows"] / summary["rows"]
        text = f"Cluster {j}, {counted(cluster['rows'], 'row')} ({share:.1%}{before})"
        if summary["telling_columns"] and not _is_bare_matrix(summary):
            text += f": {cluster['description']}"
        typical = ", ".join(str(row["row"]) for row in cluster["typical_rows"])
        lines += _wrapped(f"{text}. Typical rows: {typical}." if typical else f"{text}.")
    return lines


def _profile_lines(summary: dict[str, Any]) -> list[str]:
    """Set the clusters beside all rows, in as many tables as the width needs."""
    groups, rows = [summary["overall"], *summary["clusters"][:_CLUSTERS]], []
    for name in summary["telling_columns"][:_COLUMNS]:
        label = shortened(printable(name), 26)
        if name in summary["overall"]["numbers"]:
            entries = [group["numbers"][name] for group in groups]
            rows.append([label, *(figure(e["median"], e["low"], e["high"]) for e in entries)])
            rows.append(["  usual range", *(span(e["low"], e["high"]) for e in entries)])
            continue
        shares = [group["categories"][name] for group in groups]
        rows.append([label, *[""] * len(groups)])
        for level in sorted(shares[0], key=lambda x: -max(s.get(x, 0) for s in shares))[:_LEVELS]:
            rows.append(
                [
                    f"  {shortened(printable(level), 24)}",
                    *(f"{s.get(level, 0):.0%}" for s in shares),
                ]
            )
    rows.insert(0, ["median or share", "all", *(f"cluster {j}" for j in range(len(groups) - 1))])
    lines, start = list[str](), 1
    while start <= len(groups):
        tables = (
            aligned([[row[0], *row[start:stop]] for row in rows])
            for stop in range(start + 1, len(groups) + 2)
        )
        first, *wider = tables
        fitting = [first, *(table for table in wider if len(table[0]) <= _WIDTH)]
        lines, start = [*lines, "", *fitting[-1]], start + len(fitting)
    if len(summary["clusters"]) > _CLUSTERS or len(summary["telling_columns"]) > _COLUMNS:
        lines.append("These are the most telling columns of the largest clusters; --json has all.")
    return lines


def _outlier_lines(summary: dict[str, Any]) -> list[str]:
    lines = ["", "Worst outliers:"]
    for row in summary["farthest_rows"][:_OUTLIERS]:
        why = "; ".join(map(worded, row["reasons"]))
        cells = ", ".join(
            f"{name} {shortened(text, 60)}" for name, text in row["described"].items()
        )
        which = f"Row {row['row']} ({cells})" if cells else f"Row {row['row']}"
        lines += _wrapped(f"{which}, nearest to cluster {row['nearest_cluster']}: {why}.", "  ", 4)
    return lines


def as_text(summary: dict[str, Any]) -> str:
    """Write a summary of a fit or a prediction."""
    lines = [*reading_lines(summary), ""]
    lines += [line for finding in findings(summary) for line in _wrapped(finding)]
    lines += ["", *_cluster_lines(summary)]
    if summary["telling_columns"] and not _is_bare_matrix(summary):
        lines += _profile_lines(summary)
    return "\n".join(lines + (_outlier_lines(summary) if summary["outliers"] else []))
