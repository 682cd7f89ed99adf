"""What a run of an approximation algorithm may claim about its result."""

import dataclasses
from collections.abc import Iterable
from typing import NotRequired, TypedDict

from fastclust.engine.solution import Solution


class Guarantee(TypedDict):
    """The ``guarantee_`` of a fitted estimator: a plain dictionary.

    Attributes
    ----------
    factor : float
        The theorem's ratio to the optimal cost. It holds with constant probability.
    used : dict
        The sizes that this run used, by name.
    needed : dict
        The sizes that the theorem needs, under the same names.
    complete : bool
        Whether the enumeration ran to its end.
    applies : bool
        Whether the theorem covers this run.
    reasons : list of str
        Why it does not; empty if it does.
    gap : float or None
        The share of the enumeration's cost that finishing it could still save, where known.
    proved_factor : float
        With ``certify=True``: the fit costs at most this many times the optimum, by a lower bound.
    confidence : float
        With ``certify=True``: 1 if that is a proof, or else the least chance that it holds.
    """

    factor: float
    used: dict[str, int]
    needed: dict[str, int]
    complete: bool
    applies: bool
    reasons: list[str]
    gap: float | None
    proved_factor: NotRequired[float]
    confidence: NotRequired[float]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Approximation(Solution):
    guarantee: Guarantee


def assess(
    factor: float,
    used: dict[str, int],
    needed: dict[str, int],
    complete: bool,
    *,
    gap: float | None = None,
    departures: Iterable[str] = (),
) -> Guarantee:
    """Compare a run with its theorem. ``departures`` names any other premise that it broke."""
    reasons = [
        f"{name} is {used[name]:,}, and the theorem needs {size:,}"
        for name, size in needed.items()
        if used[name] < size
    ]
    if not complete:
        reasons.append("the budget ended before the enumeration did")
    reasons.extend(departures)
    return Guarantee(
        factor=factor,
        used=used,
        needed=needed,
        complete=complete,
        applies=not reasons,
        reasons=reasons,
        gap=gap,
    )
