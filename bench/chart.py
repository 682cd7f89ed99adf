"""Draw the README's chart of time and cost from the JSON file of the ``embeddings`` section."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bench.harness.contest import EXCESS, RATIO
from bench.harness.peers import OURS

_COLORS = ("#4477aa", "#66ccee", "#ee7733", "#228833")
_MARKERS = "oDs^"


def _caption(record: dict[str, Any]) -> str:
    machine, scale = record["machine"], record["settings"]["scale"]
    peers = f"faiss {machine['faiss-cpu']}, superkmeans {machine['superkmeans']}"
    caption = f"{machine['processor']}, threads: {machine['threads']}; {peers}; {machine['commit']}"
    return caption if scale == 1 else f"TRIAL RUN at scale {scale:g}. {caption}"


def draw(record: dict[str, Any]) -> Figure:
    """A line for each data set, with each program's time and cost relative to our default fit."""
    if record["section"] != "embeddings":
        raise ValueError(f"these are the results of {record['section']}, not of embeddings")
    if record["stopped"]:
        raise ValueError(f"the section did not finish ({record['stopped']})")
    (rows,) = record["tables"].values()
    cases, programs = ([*dict.fromkeys(row[key] for row in rows)] for key in ("case", "program"))

    figure = Figure((9, 1.5 + 0.3 * len(cases)), layout="constrained")
    time, cost = figure.subplots(1, 2, sharey=True)
    for axes, column, ours in (time, RATIO, 1), (cost, EXCESS, 0):
        axes.axvline(ours, color=_COLORS[0], lw=1)
        for program, color, marker in zip(programs, _COLORS, _MARKERS, strict=True):
            own = [row for row in rows if row["program"] == program]
            values, lines = [row[column] for row in own], [cases.index(row["case"]) for row in own]
            axes.plot(values, lines, marker, color=color, ms=6, label=program)
        axes.grid(color="#e8e8e8")
        axes.tick_params(length=0, which="both")
        axes.spines[:].set_visible(False)
    time.set_yticks(range(len(cases)), cases)
    time.set(xscale="log", ylim=(len(cases) - 0.5, -0.5))
    time.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    time.xaxis.set_major_formatter("{x:g}×")
    cost.xaxis.set_major_formatter("{x:+g}%")
    time.set_xlabel(f"Time over that of {OURS}\n(left is faster)")
    cost.set_xlabel(f"k-means cost above that of {OURS}\n(left is better)")
    figure.legend(
        *time.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.supxlabel(_caption(record), fontsize="small", color="#555555")
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="embeddings.json, as bench.run wrote it")
    parser.add_argument("picture", type=Path, help="the .png or .svg file to write")
    options = parser.parse_args(arguments)
    try:
        draw(json.loads(options.results.read_text("utf-8"))).savefig(options.picture, dpi=120)
    except (OSError, ValueError) as error:
        parser.error(f"cannot draw {options.results}: {error}")


if __name__ == "__main__":
    main()
