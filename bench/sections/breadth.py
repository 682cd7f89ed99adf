"""Every feature through every interface, beside its fastest fair peer: one table, worst first.

The cases are in ``bench/breadth``. ``--estimators`` picks those whose names hold a given text.
"""

import math
from argparse import Namespace
from collections.abc import Iterator

from bench.breadth import fits, serving, tables
from bench.breadth.case import Case, Goal
from bench.harness.report import Absent, Part, Row, Table, Target, Unusable
from bench.harness.timing import geometric_mean, race

CASES = [*serving.CASES, *fits.CASES, *tables.CASES]
_LOSS = "loss over the peer's"
_WARM_UP = 0.05
"""The share of the rows on which a case first runs untimed, to load its kernels."""


def _measure(case: Case, options: Namespace) -> Row:
    case.prepare(_WARM_UP * options.scale).ours()
    pair = case.prepare(options.scale)
    programs = {"ours": pair.ours, "theirs": pair.theirs}
    ours, theirs = race(programs, options.repeats, patience=options.patience).values()
    return {
        "case": case.name,
        "peer": pair.peer,
        "our seconds": ours.seconds,
        "speed": theirs.seconds / ours.seconds,
        _LOSS: pair.loss(ours.result) / pair.loss(theirs.result) if pair.loss else math.nan,
    }


def _targets(rows: dict[Goal, list[Row]]) -> Iterator[Target]:
    def speeds(*goals: Goal) -> list[float]:
        return [row["speed"] for goal in goals for row in rows[goal]]

    if fair := speeds(Goal.PEER, Goal.FEW_ROWS, Goal.COMMAND):
        yield Target("Speed over the peer, geometric mean", geometric_mean(fair), ">=", 3)
        yield Target("Speed over the peer, worst case", min(fair), ">=", 1)
    if losses := [row[_LOSS] for row in rows[Goal.PEER] if not math.isnan(row[_LOSS])]:
        yield Target("Loss over the peer's, worst case", max(losses), "<=", 1)
    if few := speeds(Goal.FEW_ROWS):
        yield Target("Serving 1 to 32 rows: speed over faiss, worst case", min(few), ">=", 1)
    for goal, who, most in [
        (Goal.VARIANT, 'KMedian, "auto" and size limits', 4),
        (Goal.SEARCH, "The paper algorithms, annealed and genetic", 10),
    ]:
        if rows[goal]:
            yield Target(f"{who}: time in KMeans fits, worst", 1 / min(speeds(goal)), "<=", most)
    if commands := speeds(Goal.COMMAND):
        yield Target("The command: speed over a script, worst case", min(commands), ">=", 1.5)
    for row in rows[Goal.BRIEF]:
        yield Target(f"{row['case']}: milliseconds", 1000 * row["our seconds"], "<", 60)


def breadth(options: Namespace) -> Iterator[Part]:
    wanted = [text.lower() for text in options.estimators] or [""]
    cases = [case for case in CASES if any(text in case.name.lower() for text in wanted)]
    if not cases:
        raise Unusable("No case has such a name. They are:\n" + "\n".join(c.name for c in CASES))
    rows: dict[Goal, list[Row]] = {goal: [] for goal in Goal}
    for case in cases:
        try:
            rows[case.goal].append(_measure(case, options))
        except Absent as reason:
            yield f"Not measured: {case.name} ({reason})."
    measured = sorted((row for part in rows.values() for row in part), key=lambda row: row["speed"])
    yield Table("The peer's time over ours, worst first", measured)
    caveat = "" if len(measured) == len(CASES) else f"{len(measured)} of {len(CASES)} cases"
    yield from (target.doubted(caveat) for target in _targets(rows))
