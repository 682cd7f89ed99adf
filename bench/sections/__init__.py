"""The sections of ``bench.run``. To add one, write its function and give it a line below.

A section is ``def name(options: Namespace) -> Iterator[Part]``. It yields the tables, targets and
notes of ``bench.harness.report``, with numbers as numbers, and shrinks with ``options.scale``.
"""

import enum
from typing import NamedTuple


class Runs(enum.Enum):
    ALWAYS = enum.auto()
    IN_FULL = enum.auto()
    """With ``--full``: it needs the real sets or the ``bench`` extra, or takes minutes."""
    IF_NAMED = enum.auto()
    """Only with ``--only``: it needs a file, gigabytes or a very long time."""


class Entry(NamedTuple):
    module: str
    """The module of this package that has a function with the section's name."""
    runs: Runs = Runs.ALWAYS


SECTIONS = {
    "lloyd": Entry("speed"),
    "gaussian": Entry("speed"),
    "seeding": Entry("speed"),
    "fit": Entry("speed"),
    "small": Entry("speed"),
    "tkmeans": Entry("rivals", Runs.IN_FULL),
    "breathing": Entry("rivals", Runs.IN_FULL),
    "trimming": Entry("growth"),
    "kmedian": Entry("growth"),
    "threads": Entry("growth"),
    "scaling": Entry("growth"),
    "kernels": Entry("roofline"),
    "memory": Entry("footprint"),
    "startup": Entry("footprint"),
    "ptas": Entry("paper"),
    "subsets": Entry("paper"),
    "file": Entry("own_file", Runs.IF_NAMED),
}
