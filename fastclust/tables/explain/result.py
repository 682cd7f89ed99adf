"""What explanations, the summary and the report need to know of a labelled table."""

from typing import Any, Protocol

from fastclust.tables.explain.sample import Sample
from fastclust.tables.fitted import Fitted
from fastclust.tables.read.scan import Scan
from fastclust_kernels.arrays import F64, I32, I64


class Counts(Protocol):
    @property
    def rows_with_holes(self) -> int: ...
    @property
    def rows_without_cells(self) -> int: ...
    @property
    def rows_far_beyond(self) -> int: ...


class Result(Protocol):
    """``Labelled`` is one. It calls the modules that use this, so they cannot import it."""

    scan: Scan
    positions: list[int]
    described: list[int]
    """The columns that the model uses, and those that the user allowed to be shown besides.
    Nothing may quote a cell of any other."""
    left_out: dict[str, str]
    labels: I32
    nearest: I32
    distances: F64
    added: list[str]
    is_fit: bool

    @property
    def model(self) -> Fitted: ...
    @property
    def scores(self) -> Counts: ...
    @property
    def sample(self) -> Sample: ...
    @property
    def farthest(self) -> I64: ...
    @property
    def summary(self) -> dict[str, Any]: ...
    def reasons(self, indices: I64) -> list[list[dict[str, Any]]]: ...
