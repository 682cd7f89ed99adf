"""Publishing the labels that a solver already has."""

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.solvers.column import Labelled


class TakesLabels(CenterClusterer):
    def _publish_labels(self, problem: Problem, solution: Solution) -> None:
        if isinstance(solution, Labelled):
            self.labels_ = solution.labels
        else:
            super()._publish_labels(problem, solution)
