"""scikit-learn's callbacks, which it has from version 1.9."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fastclust.support.progress import Report, silent

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:
    CallbackSupportMixin = type("CallbackSupportMixin", (), {})


class CallsBack(CallbackSupportMixin):  # type: ignore[misc]
    """A fit is a task, and each step that it reports is a subtask named after its phase."""

    @contextlib.contextmanager
    def _calling_back(self, X: Any, y: Any, sample_weight: Any) -> Iterator[Report]:
        if not getattr(self, "_skl_callbacks", None):
            yield silent
            return

        def report(phase: str, step: int, cost: float) -> None:
            task, facts = fit.subcontext(task_name=phase), {"step": step, "cost": cost}
            task.call_on_fit_task_begin(estimator=self, X=X, y=y, metadata=facts)
            task.call_on_fit_task_end(estimator=self, X=X, y=y, metadata=facts)

        weights = {} if sample_weight is None else {"sample_weight": sample_weight}  # for scorers
        try:
            fit = self._init_callback_context(max_subtasks=None)
            fit.call_on_fit_task_begin(estimator=self, X=X, y=y, metadata=weights)
            yield report
            fit.call_on_fit_task_end(
                estimator=self, X=X, y=y, metadata=weights, reconstruction_attributes={}
            )
        finally:
            with_callbacks(lambda estimator: None)(self)  # the public way to tear callbacks down
