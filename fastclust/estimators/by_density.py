"""The frame of a fit for models that settle their own "auto" parameters, by density."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.estimators.base import Clusterer
from fastclust.support import parameters


class JudgesByDensity(Clusterer):
    """The problem is posed as if nothing were "auto". A fit then calls ``_drop_noise``."""

    _until_settled: ClassVar[dict[str, int]] = {"n_outliers": 0}

    @contextlib.contextmanager
    def _fitting(
        self, X: Any, sample_weight: Any, y: Any = None
    ) -> Iterator[tuple[Problem, np.random.Generator]]:
        state = self.__dict__
        asked = {name: "auto" for name in self._until_settled if parameters.is_auto(state[name])}
        state.update({name: self._until_settled[name] for name in asked})
        try:
            with super()._fitting(X, sample_weight, y) as posed:
                self.__dict__.update(asked)
                yield posed
        finally:
            self.__dict__.update(asked)

    def _drop_noise(self, problem: Problem, weight: float) -> None:
        spare = problem.data.total_weight - problem.k
        problem.m = max(0.0, min(weight, spare)) if problem.data.counts_rows else weight
        self._outlier_share = self._publish_count(problem)
