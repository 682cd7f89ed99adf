"""What a section of the harness yields, and its forms as Markdown, JSON and a plot."""

import json
import math
import operator
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

Row = dict[str, Any]
_RELATIONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class Unusable(Exception):
    """Input that a section cannot work with. The message is all that the user needs."""


class Absent(Exception):
    """A peer or data set is missing, so the rest of the section is not measured."""


class Chart(NamedTuple):
    """Columns to draw: bars if ``x`` holds text, and otherwise lines on logarithmic axes."""

    x: str
    y: str
    series: str | None = None


class Table(NamedTuple):
    title: str
    rows: list[Row]
    chart: Chart | None = None
    digits: int = 4
    """Significant digits in Markdown. The JSON has them all."""


class Target(NamedTuple):
    claim: str
    figure: float
    """NaN if it could not be measured."""
    relation: str
    bound: float
    caveat: str = ""
    """Why reaching the bound in this run would not prove the claim."""

    @property
    def verdict(self) -> str:
        if math.isnan(self.figure):
            outcome = "not measured"
        elif not _RELATIONS[self.relation](self.figure, self.bound):
            outcome = "MISSED"
        else:
            outcome = "open" if self.caveat else "met"
        return f"{outcome} ({self.caveat})" if self.caveat else outcome

    def doubted(self, reason: str) -> "Target":
        return self._replace(caveat="; ".join(filter(None, [self.caveat, reason])))

    def row(self) -> Row:
        target = f"{self.relation} {self.bound:g}"
        return dict(claim=self.claim, figure=self.figure, target=target, verdict=self.verdict)


Part = Table | Target | str


class Section(NamedTuple):
    name: str
    seconds: float
    parts: list[Part]
    stopped: str = ""
    """Why it did not run to its end, if it did not."""

    def of(self, kind: type) -> list[Any]:
        return [part for part in self.parts if isinstance(part, kind)]


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 4) -> str:
    def line(cells: Sequence[Any]) -> str:
        texts = (f"{c:.{digits}g}" if isinstance(c, float) else str(c) for c in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)]) + "\n"


def _known(value: Any) -> Any:
    """The value as JSON can hold it: a Python scalar, or None for NaN and infinity."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> Any:
    return "–" if _known(value) is None else _known(value)


def _grid(rows: list[Row], digits: int) -> str:
    header = list(dict.fromkeys(column for row in rows for column in row))
    return markdown(header, ([_cell(row.get(column)) for column in header] for row in rows), digits)


def render(part: Part) -> str:
    if isinstance(part, Table):
        return f"{part.title}\n\n{_grid(part.rows, part.digits)}"
    if isinstance(part, Target):
        figure = "–" if math.isnan(part.figure) else f"{part.figure:.5g}"
        return f"- {part.claim}: **{figure}**, target {part.row()['target']}: {part.verdict}\n"
    return f"{part}\n"


def _draw(axes: Any, table: Table) -> None:
    x, y, series = table.chart
    rows = [row for row in table.rows if _known(row.get(y)) is not None]
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.get(series), []).append(row)
    cases = list(dict.fromkeys(row[x] for row in rows))
    for number, (name, group) in enumerate(groups.items()):
        values = [row[y] for row in group]
        if isinstance(cases[0], str):
            width = 0.8 / len(groups)
            places = np.array([cases.index(row[x]) for row in group]) - 0.4 + (number + 0.5) * width
            axes.bar(places, values, width, label=name)
            axes.set_xticks(range(len(cases)), cases, rotation=25, ha="right")
        else:
            axes.loglog([row[x] for row in group], values, "o-", label=name)
            axes.set_xlabel(x)
    axes.set_ylabel(y)
    axes.set_title(table.title, fontsize="medium")
    axes.set_axisbelow(True)
    axes.grid(axis="y", alpha=0.4)
    if series and groups:
        axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def _plot(tables: list[Table], caption: str) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4 * len(tables)), layout="constrained")
    for axes, table in zip(figure.subplots(len(tables), squeeze=False)[:, 0], tables, strict=True):
        _draw(axes, table)
    figure.supxlabel(caption, fontsize="small")
    return figure


def _settings(options: Namespace) -> Row:
    return {key: getattr(options, key) for key in ("full", "scale", "repeats", "patience", "seeds")}


def _about(machine: Row, options: Namespace) -> str:
    return markdown(["Machine and settings", ""], {**machine, **_settings(options)}.items())


def save(section: Section, machine: Row, options: Namespace) -> None:
    """Write NAME.md, NAME.json and, if the section has charts, NAME.png."""
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / section.name
    text = "\n".join(
        [f"## {section.name}\n", *map(render, section.parts), _about(machine, options)]
    )
    path.with_suffix(".md").write_text(text, encoding="utf-8")
    record = {
        "section": section.name,
        "seconds": section.seconds,
        "stopped": section.stopped or None,
        "machine": machine,
        "settings": _settings(options),
        "tables": {
            table.title: [{key: _known(cell) for key, cell in row.items()} for row in table.rows]
            for table in section.of(Table)
        },
        "targets": [
            {**target._asdict(), "figure": _known(target.figure), "verdict": target.verdict}
            for target in section.of(Target)
        ],
        "notes": section.of(str),
    }
    path.with_suffix(".json").write_text(json.dumps(record, indent=1), encoding="utf-8")
    path.with_suffix(".png").unlink(missing_ok=True)
    if charted := [table for table in section.of(Table) if table.chart]:
        caption = f"{machine['processor']}, threads: {machine['threads']}, {machine['commit']}"
        _plot(charted, caption).savefig(path.with_suffix(".png"), dpi=110)


def save_summary(sections: list[Section], machine: Row, options: Namespace) -> str:
    """Write and return every target of this run beside its figure."""
    rows = []
    for section in sections:
        rows += [{"section": section.name, **target.row()} for target in section.of(Target)]
        if section.stopped:
            verdict = f"not measured ({section.stopped})"
            rows.append({"section": section.name, "claim": "The rest", "verdict": verdict})
    spent = ", ".join(f"{section.name} {section.seconds:.0f}" for section in sections)
    parts = ["## Summary\n", _grid(rows, 5) if rows else "", _about(machine, options)]
    text = "\n".join([*parts, f"Seconds in each section: {spent}.\n"])
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "summary.md").write_text(text, encoding="utf-8")
    return text
