"""What a case is, and the inputs that cases share."""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bench import datasets
from bench.datasets import real
from bench.datasets.embeddings import word_vectors

_FEWEST_ROWS = 1000
_SOURCES: dict[str, Callable[[], Any]] = {
    "patches": real.patches,
    "words": real.words,
    "long words": functools.partial(word_vectors, "RoBERTa"),
    "text": real.paragraphs,
    "narrow CSR": lambda: csr_array(datasets.overlapping(9000, 2, 200)),
}


class Input(NamedTuple):
    source: str
    n: int | None = None
    """How many of its rows to draw, if not all."""

    def __str__(self) -> str:
        return f"{self.n:,} rows of {self.source}" if self.n else self.source

    def rows(self, scale: float = 1.0) -> Any:
        """The rows in a random order, which is the same in every run."""
        X = _SOURCES[self.source]()
        n = self.n or X.shape[0]
        n = min(n, max(round(n * scale), _FEWEST_ROWS))
        return X[np.random.default_rng(0).permutation(X.shape[0])[:n]]


PATCHES, WORDS, TEXT = Input("patches"), Input("words"), Input("text")


class Pair(NamedTuple):
    """Two programs for one job, ready to be timed."""

    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    peer: str = "scikit-learn"
    loss: Callable[[Any], float] | None = None
    """How bad either program's result is, where the job has more than one answer."""


class Goal(enum.Enum):
    """What a case is held to."""

    PEER = enum.auto()
    """Three times the peer's speed in geometric mean, and no case slower."""
    FEW_ROWS = enum.auto()
    """As ``PEER``. Besides, these cases together are the claim about serving beside faiss."""
    VARIANT = enum.auto()
    """At most 4 times the time of a ``KMeans`` fit, which stands in for the peer."""
    SEARCH = enum.auto()
    """At most 10 times that."""
    COMMAND = enum.auto()
    """As ``PEER``, and 1.5 times the speed of a script."""
    BRIEF = enum.auto()
    """Under 60 ms. The peer does less."""
    NONE = enum.auto()
    """There is no fair peer, so the time is only reported."""


class Case(NamedTuple):
    name: str
    prepare: Callable[[float], Pair]
    """Takes the scale of the rows, and does all that is not to be timed."""
    goal: Goal = Goal.PEER


def case(
    work: str,
    given: Input,
    pair: Callable[..., Pair],
    *args: Any,
    goal: Goal = Goal.PEER,
    **more: Any,
) -> Case:
    """The case that times ``pair(rows, *args, **more)``."""
    return Case(f"{work}: {given}", lambda scale: pair(given.rows(scale), *args, **more), goal)
