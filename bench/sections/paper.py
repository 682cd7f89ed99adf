"""The paper's two algorithms. Their own modules have these tables, and more, at one fixed size."""

from argparse import Namespace
from collections.abc import Iterator

from bench import ptas as algorithm_1
from bench import subsets as algorithm_2
from bench.harness.report import Part, Table


def _table(title: str, text: str) -> Table:
    """Read back what ``timing.markdown`` wrote, so that the JSON holds its cells."""

    def value(cell: str) -> float | str:
        try:
            return int(cell) if cell.isdigit() else float(cell)
        except ValueError:
            return cell

    header, _, *rows = (line[2:-2].split(" | ") for line in text.splitlines())
    return Table(title, [dict(zip(header, map(value, row), strict=True)) for row in rows])


def subsets(options: Namespace) -> Iterator[Part]:
    yield _table("SubsetKMeans: cost against budget, unpolished", algorithm_2.against_budget())
    if options.full and options.scale == 1:
        yield _table("1,000,000 x 16, k=10, 1% junk", algorithm_2.million_rows())


def ptas(options: Namespace) -> Iterator[Part]:
    table = algorithm_1.budget_table(max(500, int(5000 * options.scale)), seeds=options.seeds)
    yield _table("KMedianPTAS: cost against budget", table)
    if options.full and options.scale == 1:
        yield _table("KMedianPTAS with 1% junk", algorithm_1.scale_table())
