"""What the default solver will do with a problem, as a function of its shape and the effort alone.

The numbers that decide which steps run, on how many rows and for how long, stand here. Those that
concern the inside of one step stand with it. Work is counted as in ``support/work.py``, and
``tests/solvers/test_plan.py`` shows the answers as a table.
"""

import enum
import math
from typing import NamedTuple

from fastclust.engine.problem import Problem
from fastclust.support.work import scan_work

# What a pass takes, and what its time is worth.
_READING = 64
"""Reading a row and adding it to its sums takes as long as its distances to so many centres."""
_NARROW = 32
"""Up to so many columns, bounds spare later passes most of that reading, and swaps most scans."""
_SHORT_FIT = 3e9
"""About 25 ms. Any fit may spend as if it took this much longer, so short ones favour the cost."""
_PRICE = 0.008
"""The share of the cost that doubling a fit's time must save."""

# The sample on which the centres converge. Its means cost about k / rows more than those of all
# rows, and it takes rows / n of some passes. The two balance at the root of a multiple of k n.
_SAMPLE_ROWS, _WIDE_SAMPLE_ROWS = 128, 32
"""That multiple. For wide rows it is lower, as their passes are dearer and their tails shorter."""
_SAMPLE_VALUES = 2**26
"""A larger sample would take too much memory."""

# The search.
_LEAST_ROWS, _SWAP_ROWS, _GROWTH_ROWS = 4096, 48, 256
"""Its rows in all, and for each centre. With fewer, it takes their noise for better centres."""
_DEAREST_SWAPS = 1e8
"""The work of a scan of those rows from which growth reaches about the same cost sooner."""
_SPARSE_COLUMNS, _SPARSE_VALUES, _FEW_VALUES = 1024, 2**23, 2**17
"""Sparse rows are searched as a dense copy of up to so many values, or few if they are wider."""
_GROWTH_GAIN = 1e-3
"""The share of the cost that a step of growth must save."""
_SWEEP_GAIN, _SPARSE_GAIN = 1e-4, 2e-5
"""The same for a sweep and for a descent's step on sparse rows, which are cheap and gain little."""
_LEAST_SURPLUS, _SURPLUS = 48, 4
"""The clusters that merging finds beyond k, in all and for each centre. More find rarer groups."""

# Swaps.
_NEIGHBOURHOOD = 10
"""Fewer centres are quicker to try, but understate what a swap gains."""
_LEAST_WIDTH = 6
"""More swaps in a round fill more threads, but more of them clash. Many centres get more."""
_LEAST_PATIENCE, _PATIENCE = 30, 2
"""The swaps that may fail in a row, in all and for each centre. More find rarer gains."""
_TIES, _TIE_WORK = 2, 1e6
"""Swaps that keep finding their way back to the same cost show that there are few other optima.
So many for each centre end a search, once their scans have added up to this work."""
_SAMPLE_PATIENCE = 0.4
"""The share of the failures on a sample, whose last small gains do not carry over to all rows."""
_PROGRESS = 0.01
"""A round has failed unless it saves this share of a cluster's cost, or 0.1% of the whole."""
_SWAP_WORK = 0.02
"""The rounds' scans may add up to this share of a fit's work. A round takes some twenty scans."""
_TABLE_ROUNDS, _TABLE_WORK = 10, 2.4e8
"""A search on all rows gets so many rounds, as far as their scans stay within this work. A very
small table gets more, until they add up to a sixteenth of it."""
_LONGEST_SCAN = 2e9
"""Beyond this there are no swaps, since Ctrl-C must wait for a whole search."""
_POPULATION_FROM, _POPULATION_CENTRES = 3.0, 2000
"""From this effort, crossing several searches beats one long one. Pairing centres takes k³."""


class Method(enum.Enum):
    SWAPS = enum.auto()
    GROWTH = enum.auto()
    MERGING = enum.auto()


class Shape(NamedTuple):
    """All that a plan depends on. Where the rows are stored is not among it."""

    n: int
    d: int
    k: int
    power: int = 2
    trims: bool = False
    mostly_zeros: bool = False

    @classmethod
    def of(cls, problem: Problem) -> "Shape":
        data = problem.data
        return cls(*data.shape, problem.k, problem.power, problem.m > 0, data.is_mostly_zeros)

    @property
    def pass_work(self) -> float:
        """A first pass over all rows, which every fit must make."""
        return scan_work(self.n, self.k + _READING, self.d)

    def step_work(self, rows: int) -> float:
        """A later pass over some rows. For k-median it must add them all up again."""
        spared = self.d <= _NARROW and self.power == 2
        return scan_work(rows, self.k + _READING / (8 if spared else 1), self.d)


class Plan(NamedTuple):
    method: Method
    sample_rows: int
    """The rows on which the centres converge before they meet all. It may be all."""
    search_rows: int
    """The rows, drawn from those by their importance, on which the search runs."""
    swap_rows: int
    """The same for swaps, which may have to stand in for growth."""
    merges_repeats: bool
    """Whether it can pay to merge the repeats among all rows, and not only in the sample."""
    search_gain: float
    sample_gain: float
    final_gain: float
    """The share of the cost that a step must save: in a search, on the sample, and on all rows."""
    frugal: bool
    """Whether to skip a last pass that only takes overlapping clusters' centres to their means."""


class Swaps(NamedTuple):
    """The budget of one search, which ``fastclust_kernels.search.swaps`` explains."""

    neighbourhood: int
    width: int
    patience: int
    ties: int
    rounds: int
    progress: float


def _least_gain(shape: Shape, rows: int, effort: float) -> float:
    """The share of the cost that a further pass over some rows must save, to be worth its time.

    The bar is in proportion to ``time``, the share of a fit that the pass takes. But in d columns
    k centres leave about ``k ** (-2 / d)`` of the variance wherever they stand, so a gain is judged
    against the rest, which is within reach. Only a long pass gets no such allowance.
    """
    time = shape.step_work(rows) / (shape.pass_work + _SHORT_FIT)
    within_reach = 1 - shape.k ** (-2 / shape.d)
    return float(_PRICE * time * max(time, within_reach) / effort**2)


def _swap_rows(k: int, effort: float) -> int:
    return int(max(_LEAST_ROWS, _SWAP_ROWS * k) * math.sqrt(max(effort, 1.0)))


def _method(shape: Shape, effort: float) -> Method:
    n, d, k = shape.n, shape.d, shape.k
    values = min(n, _GROWTH_ROWS * k) * d
    if shape.mostly_zeros and values > (_SPARSE_VALUES if d <= _SPARSE_COLUMNS else _FEW_VALUES):
        return Method.MERGING
    scan = scan_work(min(n, _swap_rows(k, 1.0)), k, d) * max(1, d / _NARROW)
    too_long = shape.step_work(min(n, 2 * _swap_rows(k, effort))) > _LONGEST_SCAN
    return Method.GROWTH if too_long or scan > _DEAREST_SWAPS * effort else Method.SWAPS


def make_plan(shape: Shape, effort: float = 1.0, method: Method | None = None) -> Plan:
    """``method`` overrules the choice of the search."""
    n, d, k = shape.n, shape.d, shape.k
    effort, dense = max(effort, 0.1), not shape.mostly_zeros
    method, swap_rows = method or _method(shape, effort), _swap_rows(k, effort)
    is_long = shape.pass_work > _SHORT_FIT * effort**2 / 4
    if method is Method.MERGING:
        return Plan(
            method,
            sample_rows=n,
            search_rows=n,
            swap_rows=swap_rows,
            merges_repeats=False,
            search_gain=_SWEEP_GAIN / effort**2,
            sample_gain=0.0,
            final_gain=_SPARSE_GAIN / effort**2,
            frugal=is_long,
        )
    affordable = max(swap_rows, max(effort, 1.0) * _SAMPLE_VALUES / d)
    growth_rows = min(max(swap_rows, max(effort, 1.0) * _GROWTH_ROWS * k), affordable)
    search = swap_rows if method is Method.SWAPS else growth_rows
    balanced = effort * math.sqrt((_SAMPLE_ROWS if d <= _NARROW else _WIDE_SAMPLE_ROWS) * k * n)
    sample = max(search, min(balanced, affordable))
    # Drawing a sample takes time too, and one of many rows would save too little.
    sample_rows = n if n <= 4 * sample else int(sample)
    return Plan(
        method,
        sample_rows,
        search_rows=sample_rows if sample_rows <= 2 * search else int(search),
        swap_rows=swap_rows,
        merges_repeats=sample_rows == n or k >= 2 * _READING,
        search_gain=_GROWTH_GAIN / effort**2,
        sample_gain=_least_gain(shape, sample_rows, effort),
        final_gain=_least_gain(shape, n, effort) if dense else _SPARSE_GAIN / effort**2,
        frugal=dense and is_long,
    )


def crowd_size(shape: Shape, effort: float) -> int:
    """How many clusters to find and merge. Their table of pairs is no larger than their sums."""
    wanted = shape.k + math.ceil(max(_LEAST_SURPLUS, _SURPLUS * shape.k) * min(1.0, effort) ** 0.5)
    return max(shape.k, min(wanted, shape.n // 2, shape.d))


def population_size(k: int, effort: float) -> tuple[int, int]:
    """How many solutions to keep, and how many searches by swaps to run in all."""
    if effort < _POPULATION_FROM or k > _POPULATION_CENTRES:
        return 1, 1
    return math.ceil(math.sqrt(effort)), math.ceil(effort)


def plan_swaps(shape: Shape, rows: int, effort: float = 1.0) -> Swaps:
    """The budget of one search by swaps, on so many ``rows`` of a problem."""
    k, scan = shape.k, shape.step_work(rows)
    swaps = effort * (max(_LEAST_PATIENCE, _PATIENCE * k) + _LEAST_PATIENCE * shape.trims)
    swaps *= _SAMPLE_PATIENCE if rows < shape.n else 1
    patience = max(1, round(swaps / max(_LEAST_WIDTH, k / 4)))
    rounds = effort * _SWAP_WORK * (shape.pass_work + _SHORT_FIT) / scan
    if rows == shape.n:
        rounds = effort * min(max(_TABLE_ROUNDS, _TABLE_WORK / 16 / scan), _TABLE_WORK / scan)
    return Swaps(
        _NEIGHBOURHOOD,
        math.ceil(swaps / patience),
        patience,
        math.ceil(max(effort, 1.0) * max(_TIES * k, _TIE_WORK / scan) * (1 + shape.trims)),
        math.ceil(min(rounds, _LONGEST_SCAN // scan)),
        min(1e-3, _PROGRESS / k),
    )
