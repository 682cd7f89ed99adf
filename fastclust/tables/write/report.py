"""The report: one HTML page that needs no network and runs no script.

Users' text goes through ``_tag``, which escapes it, and never into a picture.
"""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust import plots
from fastclust.support.extras import require
from fastclust.tables.options import counted
from fastclust.tables.read.spelling import as_text
from fastclust.tables.scaling import spread_out
from fastclust.tables.spool import scratch
from fastclust.tables.write.summary import figure, findings, hole_text
from fastclust_kernels.arrays import F64, I64

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fastclust.tables.labelled import Labelled

_WORST, _MOST_COLUMNS, _MOST_CLUSTERS = 25, 60, 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2329; background: #fff;
       max-width: 80rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: 0 }
h2 { font-size: 1.15rem; margin: 2rem 0 .2rem }
p { margin: .2rem 0 .6rem; color: #4a535c }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr));
        gap: 0 2rem }
img { width: 100% }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #e3e6e9;
         overflow-wrap: normal }
td { white-space: nowrap }
th { vertical-align: bottom; border-color: #8a939c }
.words th, .words td { text-align: left }
.bar { display: inline-block; height: .8em; min-width: 2px }
td:has(.bar) { text-align: left }
.culprit { background: #fde3dc; font-weight: 600 }
"""


class _Markup(str):
    """Text that is HTML already."""


def _tag(name: str, *content: object, **attributes: str) -> _Markup:
    listed = "".join(f' {key.strip("_")}="{html.escape(v)}"' for key, v in attributes.items())
    inside = "".join(c if isinstance(c, _Markup) else html.escape(str(c)) for c in content)
    return _Markup(f"<{name}{listed}>" + ("" if name in ("img", "meta") else f"{inside}</{name}>"))


def _table(header: Iterable[str], rows: Iterable[Sequence[object]], kind: str = "") -> _Markup:
    def cell(content: object) -> _Markup:
        return content if isinstance(content, _Markup) else _tag("td", content)

    head = _tag("thead", _tag("tr", *(_tag("th", name, scope="col") for name in header)))
    body = _tag("tbody", *(_tag("tr", *map(cell, row)) for row in rows))
    return _tag("div", _tag("table", head, body), class_=f"wide {kind}".strip())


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


def _draw_projection(result: "Labelled", ax: "Axes") -> F64:
    """Draw a sample of the rows, and return the axes."""
    n, outliers = len(result.labels), np.flatnonzero(result.labels < 0)
    rows = spread_out(n, plots.DRAWN, 0)
    rows = np.union1d(rows, outliers[spread_out(len(outliers), plots.DRAWN // 10, 0)])
    X, labels = result.model.prepare(result.scan.take(rows, result.positions)), result.labels[rows]
    plots.plot_projection(X, labels, ax=ax)
    return plots.projection_axes(X, labels.astype(np.int64))


def _draw_distances(result: "Labelled", ax: "Axes") -> None:
    rising = scratch(len(result.distances), np.float64)
    rising[:] = result.distances
    rising.sort()
    plots.plot_distances(rising, result.summary["outliers"], ax=ax, presorted=True)


def overview(result: "Labelled") -> "Figure":
    """Draw the three plots side by side."""
    pyplot = require("matplotlib.pyplot", "plot")
    made: Figure = pyplot.figure(figsize=(13, 4), layout="constrained")
    left, middle, right = made.subplots(1, 3, width_ratios=[5, 4, 3])
    _draw_projection(result, left)
    _draw_distances(result, middle)
    plots.plot_sizes(result.labels, ax=right)
    return made


def _clusters(result: "Labelled") -> list[_Markup]:
    summary, model = result.summary, result.model
    sizes = np.array([cluster["rows"] for cluster in summary["clusters"]])
    columns, centers = model.columns[:_MOST_COLUMNS], model.centers
    # The shade compares a centre with the others, on the scale that the clustering used.
    gaps = model.scaled_centers - np.average(model.scaled_centers, 0, sizes + 1e-9)
    shades = gaps / max(np.abs(gaps).max(), 1e-300)

    def start(label: int, size: int) -> list[object]:
        width = 8 * size / max(sizes.max(), summary["outliers"])
        style = f"width:{width:.2f}rem;background:{plots.color(label)}"
        bar = _tag("td", _tag("span", class_="bar", style=style))
        name = "outliers" if label < 0 else label
        return [name, f"{size:,}", f"{size / summary['rows']:.1%}", bar]

    def shaded(j: int, c: int) -> _Markup:
        hue = "238,119,51" if shades[j, c] > 0 else "68,119,170"
        style = f"background:rgba({hue},{0.55 * abs(shades[j, c]):.2f})"
        return _tag("td", figure(centers[j, c], model.scaling.spread[c]), style=style)

    rows = [
        [*start(j, size), *(shaded(j, c) for c in range(len(columns)))]
        for j, size in enumerate(sizes[:_MOST_CLUSTERS])
    ]
    if summary["outliers"]:
        rows.append([*start(-1, summary["outliers"]), *[""] * len(columns)])
    text = "In the table's own units. Orange is above the overall mean, and blue is below."
    if len(sizes) > _MOST_CLUSTERS or len(columns) < len(model.columns):
        text += f" At most {_MOST_CLUSTERS} clusters and {_MOST_COLUMNS} columns are shown."
    table = _table(["cluster", "rows", "share", "", *columns], rows)
    return [_tag("h2", "Sizes and centres"), _tag("p", text), table]


def _pictures(result: "Labelled") -> _Markup:
    left, right = _figure(5.6, 4.2).subplots(), _figure(5.6, 4.2).subplots()
    axes = _draw_projection(result, left)
    _draw_distances(result, right)

    def mostly(axis: F64) -> str:
        order = np.argsort(-np.abs(axis))[:3]
        return ", ".join(
            result.model.columns[c] for c in order if abs(axis[c]) > 0.5 * abs(axis[order[0]])
        )

    across = f"The axes are fitted to the kept rows, scaled. Across: mostly {mostly(axes[0])}."
    up = f" Up: mostly {mostly(axes[1])}." if axes[1].any() else ""
    cliff = "Junk ends where the curve falls off a cliff, so that is the place for the cut."
    projection = _picture(left, "A scatter plot of the rows, coloured by cluster")
    curve = _picture(right, "The rows' distances, sorted, with the cut")
    return _tag(
        "div",
        _tag("section", _tag("h2", "Projection"), projection, _tag("p", across, up)),
        _tag("section", _tag("h2", "Sorted distances"), curve, _tag("p", cliff)),
        class_="pair",
    )


def _farthest_rows(result: "Labelled") -> I64:
    best = np.empty(0, np.int64)
    for part in result.scan.slices():
        wanted = ~np.isnan(result.distances[part])
        wanted &= (result.labels[part] < 0) | (not result.summary["outliers"])
        best = np.r_[best, part.start + np.flatnonzero(wanted)]
        best = best[np.argsort(-result.distances[best], kind="stable")[:_WORST]]
    return np.sort(best)


def _worst(result: "Labelled") -> list[_Markup]:
    scan, indices = result.scan, _farthest_rows(result)
    culprits = result.culprits(scan.take(indices, result.positions), indices)
    others = sorted(set(range(len(scan.table.names))) - set(result.positions))
    columns = sorted([*others[:3], *result.positions[:_MOST_COLUMNS]])
    found: list[tuple[Any, ...]] = []
    for rows, block in zip(scan.slices(), scan.read_again(), strict=True):
        inside = indices[(indices >= rows.start) & (indices < rows.stop)] - rows.start
        cells = [as_text(block.columns[j][i : i + 1])[0].as_py() for i in inside for j in columns]
        for place, i in enumerate(inside):
            found.append((block.rows[i], *cells[place * len(columns) :][: len(columns)]))
        if len(found) == len(indices):
            break
    lines = []
    for place in np.argsort(-result.distances[indices], kind="stable"):
        (row, *texts), i, c = found[place], indices[place], culprits[place]
        line: list[object] = [row, f"{result.distances[i]:.4g}", result.nearest[i]]
        line.append(result.model.columns[c])
        for j, text in zip(columns, texts, strict=True):
            marked = {"class_": "culprit"} if j == result.positions[c] else {}
            line.append(_tag("td", text if len(text) <= 40 else text[:39] + "…", **marked))
        lines.append(line)
    header = ["row", "distance", "nearest cluster", "most responsible"]
    total = result.summary["outliers"]
    title = "Worst outliers" if total else "Farthest rows"
    text = (
        f"The {len(lines)} farthest of {counted(total, 'outlier')}."
        if total
        else "None is an outlier."
    )
    table = _table([*header, *(scan.table.names[j] for j in columns)], lines)
    return [_tag("h2", title), _tag("p", text), table]


def _columns(result: "Labelled") -> list[_Markup]:
    summary, rows = result.summary, []
    for name, spread in zip(summary["columns"], summary["spreads"].values(), strict=True):
        hole = summary["holes"].get(name)
        rows.append([name, "used", figure(spread, spread), hole_text(hole) if hole else ""])
    rows += [[name, f"left out: {why}", "", ""] for name, why in summary["left_out"].items()]
    return [_tag("h2", "Columns"), _table(["column", "role", "divided by", "holes"], rows, "words")]


def render(result: "Labelled") -> str:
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
    body = _tag(
        "body",
        _tag("h1", title),
        _tag("p", f"{counted(summary['rows'], 'row')}: {' '.join(findings(summary))}"),
        *(_tag("p", note) for note in summary["notes"]),
        *_clusters(result),
        _pictures(result),
        *_worst(result),
        *_columns(result),
    )
    return f"<!DOCTYPE html>\n{_tag('html', head, body, lang='en')}\n"
