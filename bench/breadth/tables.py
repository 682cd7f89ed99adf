"""Tables and the command, beside a script of Polars and scikit-learn that writes no summary."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from bench import datasets
from bench.breadth.case import Case, Goal, Input, Pair, case
from bench.harness.peers import need
from fastclust.tables import fit_table

_PEER = "Polars and scikit-learn"
_SCRIPT = """
import polars
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

frame = polars.read_csv("in.csv")
labels = KMeans(8, random_state=0).fit_predict(scale(frame.to_numpy()))
frame.with_columns(cluster=labels).write_csv("theirs.csv")
"""


def _frame(X: Any) -> Any:
    return need("polars").DataFrame(X, orient="row")


def _in_process(n: int) -> Pair:
    frame = _frame(datasets.overlapping(n, 10, 8))
    return Pair(
        lambda: fit_table(frame, 8),
        lambda: KMeans(8, random_state=0).fit_predict(scale(frame.to_numpy())),
        _PEER,
    )


def _python(folder: tempfile.TemporaryDirectory[str], *arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder.name, check=True, capture_output=True)


def _commands(X: Any) -> Pair:
    folder = tempfile.TemporaryDirectory()  # it is deleted with the programs that hold it
    _frame(X).write_csv(Path(folder.name) / "in.csv", float_precision=5)
    command = "-m fastclust fit in.csv -k 8 -o ours.csv"
    return Pair(
        functools.partial(_python, folder, *command.split()),
        functools.partial(_python, folder, "-c", _SCRIPT),
        _PEER,
    )


CASES = [
    Case("fit_table, k=8: 2,000 x 10", lambda _: _in_process(2000), Goal.BRIEF),
    case("the command, k=8", Input("words", 20_000), _commands, goal=Goal.COMMAND),
    Case(
        "the command, k=8: 1,000,000 x 10",
        lambda share: _commands(datasets.overlapping(max(1000, round(1e6 * share)), 10, 8)),
        Goal.COMMAND,
    ),
]
