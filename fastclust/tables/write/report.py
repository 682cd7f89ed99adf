"""The report: one HTML page that needs no network and runs no script.

Users' text goes through ``_tag``, which escapes it, and never into a picture. Nothing has a
fixed width: every part wraps, so that none is cut off on a narrow screen or on paper.
"""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust import plots
from fastclust.support.extras import require
from fastclust.tables.explain.described import cells_at
from fastclust.tables.explain.reasons import worded
from fastclust.tables.explain.result import Result
from fastclust.tables.explain.wording import figure, shortened, span
from fastclust.tables.options import counted
from fastclust.tables.prepare.directions import of_one_length
from fastclust.tables.prepare.encoding import LATITUDE, LONGITUDE
from fastclust.tables.prepare.places import near
from fastclust.tables.read.spelling import as_text
from fastclust.tables.scaling import spread_out
from fastclust.tables.spool import scratch
from fastclust.tables.write.summary import findings, hole_text
from fastclust_kernels.arrays import F64

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COLUMNS, _MOST_CLUSTERS, _COMPARED_CLUSTERS = 60, 200, 40
_LONGEST_CELL = 300
_SHADES = "#1f3a5f", "#5b8fc7", "#b9d3ec", "#e8a33d", "#f6d9a8", "#7a5c99"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
* { box-sizing: border-box }
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2329; background: #fff;
       max-width: 84rem; margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: anywhere;
       font-variant-numeric: tabular-nums; print-color-adjust: exact }
h1 { font-size: 1.6rem; margin: 0 0 .3rem }
h2 { font-size: 1.2rem; margin: 1.8rem 0 .2rem }
h3 { font-size: 1rem; margin: 0 0 .3rem }
p { margin: .2rem 0 .6rem; color: #4a535c }
small, summary { color: #5d6771; font-size: .85rem; font-weight: 400 }
summary { cursor: pointer }
img { width: 100% }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr));
        gap: .8rem }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 0 2rem }
.card { border: 1px solid #dfe3e7; border-radius: .4rem; padding: .7rem .9rem; break-inside: avoid }
.card p, .card ul { color: inherit; margin: .3rem 0 }
.card ul { padding-left: 1.1rem }
.warning { background: #fff4dc; border-left: .25rem solid #e8a33d; padding: .5rem .8rem;
           color: inherit }
.track { position: relative; display: flex; height: .65rem; background: #f0f2f4 }
.track span { position: absolute; top: 0; bottom: 0; min-width: 2px }
.track .median { top: -.15rem; bottom: -.15rem; background: #111 }
.swatch { display: inline-block; width: .7em; height: .7em; margin-right: .3em }
.cells { display: flex; flex-wrap: wrap; gap: .15rem .7rem; font-size: .85rem; margin: .35rem 0 }
.cells small { margin-right: .25rem }
.culprit { background: #fde3dc; font-weight: 600 }
table { border-collapse: collapse; width: 100%; table-layout: fixed; font-size: .9rem }
th, td { padding: .15rem .3rem; text-align: left }
th { font-weight: 400; color: #5d6771 }
.compared tr > :first-child { width: 2.4rem }
.compared tr > :last-child { width: 52% }
.listing { max-width: 60rem }
.listing td, .listing th { border-bottom: 1px solid #e3e6e9; vertical-align: top }
"""


class _Markup(str):
    """Text that is HTML already."""


def _tag(name: str, *content: object, **attributes: str) -> _Markup:
    listed = "".join(f' {key.strip("_")}="{html.escape(v)}"' for key, v in attributes.items())
    inside = "".join(c if isinstance(c, _Markup) else html.escape(str(c)) for c in content)
    return _Markup(f"<{name}{listed}>" + ("" if name in ("img", "meta") else f"{inside}</{name}>"))


def _figure(width: float, height: float) -> "Figure":
    made: Figure = require("matplotlib.figure", "plot").Figure(
        (width, height), layout="constrained"
    )
    return made


def _picture(ax: "Axes", description: str) -> _Markup:
    data = io.BytesIO()
    ax.get_figure(root=True).savefig(data, format="png", dpi=170, metadata={"Software": None})  # type: ignore[union-attr]
    source = "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()
    return _tag("img", src=source, alt=description)


def _draw_projection(result: Result, ax: "Axes") -> F64:
    """Draw a sample of the rows, and return the axes."""
    n, outliers = len(result.labels), np.flatnonzero(result.labels < 0)
    rows = spread_out(n, plots.DRAWN, 0)
    rows = np.union1d(rows, outliers[spread_out(len(outliers), plots.DRAWN // 10, 0)])
    rows = rows[~np.isnan(result.distances[rows])] if result.farthest.size else rows
    X, labels = result.model.prepare(result.scan.take(rows, result.positions)), result.labels[rows]
    X = of_one_length(X) if result.model.by_direction else X
    plots.plot_projection(X, labels, ax=ax)
    return plots.projection_axes(X, labels.astype(np.int64))


def _draw_distances(result: Result, ax: "Axes") -> None:
    rising = scratch(len(result.distances), np.float64)
    rising[:] = result.distances
    rising.sort()
    plots.plot_distances(rising, result.summary["outliers"], ax=ax, presorted=True)


def overview(result: Result) -> "Figure":
    """Draw the three plots side by side."""
    pyplot = require("matplotlib.pyplot", "plot")
    made: Figure = pyplot.figure(figsize=(13, 4), layout="constrained")
    left, middle, right = made.subplots(1, 3, width_ratios=[5, 4, 3])
    _draw_projection(result, left)
    _draw_distances(result, middle)
    plots.plot_sizes(result.labels, ax=right)
    return made


def _mark(start: float, stop: float, color: str) -> _Markup:
    """Colour a part of a track, between two shares of its length."""
    return _tag("span", style=f"left:{start:.2%};width:{stop - start:.2%};background:{color}")


def _read_rows(result: Result, indices: Iterable[int]) -> dict[int, dict[int, str]]:
    """Return the cells that may be shown of some rows, as written, by index and position."""
    scan, wanted = result.scan, np.unique(np.fromiter(indices, np.int64))
    used = dict(zip(result.model.columns, result.positions, strict=True))
    blamed = [
        used[why["column"]] for row in result.summary["farthest_rows"] for why in row["reasons"]
    ]
    positions = sorted({*result.described, *result.positions[:_MOST_COLUMNS], *blamed})
    texts = {
        j: as_text(cells).to_pylist() for j, cells in cells_at(scan, wanted, positions).items()
    }
    return {index: {j: texts[j][i] for j in texts} for i, index in enumerate(wanted.tolist())}


def _cells(result: Result, cells: dict[int, str], marked: Sequence[int] = ()) -> _Markup:
    def cell(j: int, text: str) -> _Markup:
        name = _tag("small", result.scan.table.names[j])
        return _tag(
            "span",
            name,
            shortened(text, _LONGEST_CELL),
            **({"class_": "culprit"} if j in marked else {}),
        )

    return _tag(
        "div", *(cell(j, text) for j, text in cells.items() if text.strip()), class_="cells"
    )


def _segments(result: Result, rows: dict[int, dict[int, str]]) -> list[_Markup]:
    summary, cards = result.summary, []
    for j, cluster in enumerate(summary["clusters"][:_MOST_CLUSTERS]):
        share = cluster["rows"] / summary["rows"]
        size = f" {counted(cluster['rows'], 'row')}, {share:.1%}"
        if summary["drift"]:
            size += f"; {summary['drift']['cluster_shares']['fit'][j]:.1%} in the fit"
        typical = [
            _tag("div", _tag("b", f"Row {row['row']}"), _cells(result, rows[row["index"]]))
            for row in cluster["typical_rows"]
        ]
        numbers = ", ".join(str(row["row"]) for row in cluster["typical_rows"])
        cards.append(
            _tag(
                "section",
                _tag("h3", f"Cluster {j} ", _tag("small", size)),
                _tag("div", _mark(0, share, plots.color(j)), class_="track"),
                _tag("p", cluster["description"]),
                _tag("details", _tag("summary", f"Typical rows: {numbers}"), *typical)
                if typical
                else "",
                class_="card",
            )
        )
    text = "What sets each apart from the other rows, with its medians in brackets."
    if len(summary["clusters"]) > _MOST_CLUSTERS:
        text += f" The largest {_MOST_CLUSTERS} are shown."
    return [_tag("h2", "Segments"), _tag("p", text), _tag("div", *cards, class_="grid")]


def _compared(lines: Iterable[tuple[_Markup, Sequence[object]]]) -> _Markup:
    """Lay out a track and its text for all rows, and then for each cluster."""
    rows = (
        _tag(
            "tr",
            _tag("th", j - 1 if j else "all", scope="row"),
            _tag("td", track),
            _tag("td", *text),
        )
        for j, (track, text) in enumerate(lines)
    )
    return _tag("table", *rows, class_="compared")


def _ranges(entries: list[dict[str, Any]], on_circle: bool) -> list[_Markup]:
    def number(value: Any) -> float:
        return (
            float(np.datetime64(value, "D").astype(np.int64)) if isinstance(value, str) else value
        )

    places = np.array(
        [[number(e[key]) for key in ("low", "median", "high")] for e in entries], float
    )
    if on_circle:
        places = near(places, near(places[:, 1], places[0, 1])[:, None])
    places -= np.fmin.reduce(places, axis=None)
    places /= max(1e-300, np.fmax.reduce(places, axis=None))
    lines = []
    for j, (entry, (low, median, high)) in enumerate(zip(entries, places, strict=True)):
        tick = _tag("span", class_="median", style=f"left:calc({median:.2%} - 1px)")
        marks = (
            []
            if entry["median"] is None
            else [_mark(low, high, plots.color(j - 1) if j else "#9aa3ac"), tick]
        )
        ends = entry["low"], entry["high"]
        lines.append(
            (
                _tag("div", *marks, class_="track"),
                [figure(entry["median"], *ends), " ", _tag("small", f"({span(*ends)})")],
            )
        )
    return [_compared(lines)]


def _shares(entries: list[dict[str, float]]) -> list[_Markup]:
    named = sorted(entries[0], key=lambda level: -max(e.get(level, 0) for e in entries))[
        : len(_SHADES)
    ]
    lines = []
    for entry in entries:
        edges = np.cumsum([0, *(entry.get(level, 0) for level in named)])
        marks = [
            _mark(start, stop, shade)
            for start, stop, shade in zip(edges, edges[1:], _SHADES, strict=False)
            if stop > start
        ]
        text = [f"{share:.0%} {shortened(level, 60)}" for level, share in list(entry.items())[:1]]
        lines.append((_tag("div", *marks, class_="track"), text))
    key = (
        _tag(
            "span", _tag("span", class_="swatch", style=f"background:{shade}"), shortened(level, 60)
        )
        for level, shade in zip(named, _SHADES, strict=False)
    )
    return [_compared(lines), _tag("div", *key, class_="cells")]


def _profiles(summary: dict[str, Any]) -> list[_Markup]:
    groups, cards = [summary["overall"], *summary["clusters"][:_COMPARED_CLUSTERS]], []
    for name in summary["telling_columns"][:_MOST_COLUMNS]:
        if name in groups[0]["numbers"]:
            on_circle = summary["kinds"].get(name) == LONGITUDE
            drawn = _ranges([group["numbers"][name] for group in groups], on_circle)
        else:
            drawn = _shares([group["categories"][name] for group in groups])
        title = _tag("h3", name, "" if name in summary["kinds"] else _tag("small", " not used"))
        cards.append(_tag("section", title, *drawn, class_="card"))
    text = (
        "The median and the range of nine rows in ten, or the shares of a category, without "
        "outliers. The most telling columns come first."
    )
    if len(summary["clusters"]) > _COMPARED_CLUSTERS or len(cards) < len(
        summary["telling_columns"]
    ):
        text += f" At most {_COMPARED_CLUSTERS} clusters and {_MOST_COLUMNS} columns are shown."
    return (
        [_tag("h2", "Columns by segment"), _tag("p", text), _tag("div", *cards, class_="grid")]
        if cards
        else []
    )


def _pictures(result: Result) -> _Markup:
    left, right = _figure(5.6, 4.2).subplots(), _figure(5.6, 4.2).subplots()
    axes = _draw_projection(result, left)
    _draw_distances(result, right)

    def mostly(axis: F64) -> str:
        order = np.argsort(-np.abs(axis))[:3]
        owners = result.model.encoding.feature_owners[
            order[np.abs(axis[order]) > 0.5 * abs(axis[order[0]])]
        ]
        return ", ".join(dict.fromkeys(result.model.columns[c] for c in owners))

    across = f"The axes are fitted to the kept rows, scaled. Across: mostly {mostly(axes[0])}."
    up = f" Up: mostly {mostly(axes[1])}." if axes[1].any() else ""
    cliff = "If the curve has a cliff, the rows above it are outliers. A smooth curve shows none."
    projection = _picture(left, "A scatter plot of the rows, coloured by cluster")
    curve = _picture(right, "The rows' distances, sorted, with the cut")
    return _tag(
        "div",
        _tag("section", _tag("h2", "Projection"), projection, _tag("p", across, up)),
        _tag("section", _tag("h2", "Sorted distances"), curve, _tag("p", cliff)),
        class_="grid pair",
    )


def _worst(result: Result, rows: dict[int, dict[int, str]]) -> list[_Markup]:
    summary, cards = result.summary, []
    used = dict(zip(result.model.columns, result.positions, strict=True))
    unit = " km" if summary["scale"] in ("degrees", "km") else ""
    for row in summary["farthest_rows"]:
        where = f" {figure(row['distance'])}{unit} from cluster {row['nearest_cluster']}"
        reasons = _tag("ul", *(_tag("li", worded(reason)) for reason in row["reasons"]))
        cells = _cells(
            result, rows[row["index"]], [used[reason["column"]] for reason in row["reasons"]]
        )
        heading = _tag("h3", f"Row {row['row']} ", _tag("small", where))
        cards.append(_tag("section", heading, reasons, cells, class_="card"))
    title, text = "Farthest rows", "None is an outlier."
    if total := summary["outliers"]:
        title, text = "Worst outliers", f"The {len(cards)} farthest of {counted(total, 'outlier')}."
    text += " Each is compared with the training rows of its nearest cluster."
    return [_tag("h2", title), _tag("p", text), _tag("div", *cards, class_="grid")]


def _columns(summary: dict[str, Any]) -> list[_Markup]:
    holes, rows = summary["holes"], []
    for name, kind in summary["kinds"].items():
        role = f"{kind}, divided by {figure(summary['spreads'][name])}"
        if name in summary["categories"]:
            role = f"category with {counted(len(summary['categories'][name]), 'common value')}"
        elif kind in (LATITUDE, LONGITUDE):
            role = kind
        elif name in summary["transforms"]:
            role = "skewed number, as its logarithm"
        rows.append([name, role, hole_text(holes[name]) if name in holes else ""])
    rows += [[name, f"left out: {why}", ""] for name, why in summary["left_out"].items()]
    head = _tag("tr", *(_tag("th", name, scope="col") for name in ("column", "use", "missing")))
    body = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows)
    return [_tag("h2", "Columns"), _tag("table", head, *body, class_="listing")]


def render(result: Result) -> str:
    """Return the page."""
    summary = result.summary
    title = f"Clusters in {summary['source']}"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        _tag("title", title),
        _tag("style", _Markup(_STYLE)),
    )
    typical = [row for c in summary["clusters"][:_MOST_CLUSTERS] for row in c["typical_rows"]]
    rows = _read_rows(result, (row["index"] for row in [*typical, *summary["farthest_rows"]]))
    found = findings(summary)
    drifted = [found.pop()] if summary["drift"] and summary["drift"]["drifted"] else []
    body = _tag(
        "body",
        _tag("h1", title),
        _tag("p", f"{counted(summary['rows'], 'row')}: {' '.join(found)}"),
        *(_tag("p", text, class_="warning") for text in drifted),
        *(_tag("p", note) for note in summary["notes"]),
        *_segments(result, rows),
        *_profiles(summary),
        _pictures(result),
        *_worst(result, rows),
        *_columns(summary),
    )
    return f"<!DOCTYPE html>\n{_tag('html', head, body, lang='en')}\n"
