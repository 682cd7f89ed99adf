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
    "serving": Entry("wide"),
    "many_centres": Entry("wide"),
    "midsize": Entry("speed", Runs.IN_FULL),
    "tkmeans": Entry("rivals", Runs.IN_FULL),
    "breathing": Entry("rivals", Runs.IN_FULL),
    "trimming": Entry("growth"),
    "kmedian": Entry("growth"),
    "threads": Entry("growth"),
    "scaling": Entry("growth"),
    "kernels": Entry("roofline"),
    "memory": Entry("footprint"),
    "ptas": Entry("ptas"),
    "subsets": Entry("subsets"),
    "million": Entry("million", Runs.IN_FULL),
    "embeddings": Entry("wide", Runs.IN_FULL),
    "many_rows": Entry("default_fit", Runs.IN_FULL),
    "storage": Entry("default_fit", Runs.IN_FULL),
    "busy": Entry("default_fit", Runs.IN_FULL),
    "cores": Entry("cores", Runs.IN_FULL),
    "optima": Entry("quality", Runs.IN_FULL),
    "centres": Entry("quality", Runs.IN_FULL),
    "groups": Entry("groups", Runs.IN_FULL),
    "shuttle": Entry("quality", Runs.IN_FULL),
    "planted": Entry("quality", Runs.IN_FULL),
    "medoids": Entry("medoids", Runs.IN_FULL),
    "bounds": Entry("bounds", Runs.IN_FULL),
    "certificates": Entry("medoids", Runs.IN_FULL),
    "choosing": Entry("choosing", Runs.IN_FULL),
    "unknown_k": Entry("unknown_k", Runs.IN_FULL),
    "detection": Entry("detection", Runs.IN_FULL),
    "breadth": Entry("breadth", Runs.IN_FULL),
    "variants": Entry("variants", Runs.IN_FULL),
    "stochastic": Entry("variants", Runs.IN_FULL),
    "silhouette": Entry("scores", Runs.IN_FULL),
    "sizes": Entry("sizes", Runs.IN_FULL),
    "index": Entry("vectors", Runs.IN_FULL),
    "soft": Entry("soft", Runs.IN_FULL),
    "shapes": Entry("shapes", Runs.IN_FULL),
    "paper": Entry("paper", Runs.IN_FULL),
    "tables": Entry("tables", Runs.IN_FULL),
    "analyst": Entry("real_tables", Runs.IN_FULL),
    "startup": Entry("startup", Runs.IF_NAMED),
    "spectral": Entry("shapes", Runs.IF_NAMED),
    "shards": Entry("vectors", Runs.IF_NAMED),
    "codebook": Entry("wide", Runs.IF_NAMED),
    "disk": Entry("large", Runs.IF_NAMED),
    "errors": Entry("large", Runs.IF_NAMED),
    "agreement": Entry("partitioned", Runs.IF_NAMED),
    "dask": Entry("partitioned", Runs.IF_NAMED),
    "sparse": Entry("text", Runs.IF_NAMED),
    "csv": Entry("tables", Runs.IF_NAMED),
    "stress": Entry("stress", Runs.IF_NAMED),
    "file": Entry("own_file", Runs.IF_NAMED),
}
