"""scikit-learn's callbacks, which it has from version 1.9."""

import contextlib
from collections.abc import Iterator
from typing import Any

import sklearn
from sklearn.utils.metadata_routing import process_routing

from fastclust.support.progress import Report, silent
from fastclust.support.stopping import stop_requested, stoppable

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:
    CallbackSupportMixin = type("CallbackSupportMixin", (), {})

_ROUTES = not sklearn.__version__.startswith("1.9.")
"""From 1.10, a hook gets only the metadata that the user gave and that it asked for."""


class CallsBack(CallbackSupportMixin):  # type: ignore[misc]
    """A fit is a task, and each step that it reports is a subtask named after its phase.

    A callback that returns True at the end of a step asks the whole fit to stop.
    """

    @contextlib.contextmanager
    def _calling_back(self, X: Any, y: Any, sample_weight: Any) -> Iterator[Report]:
        if not getattr(self, "_skl_callbacks", None):
            yield silent
            return

        def report(phase: str, step: int, cost: float) -> None:
            if stop_requested():
                return
            task = fit.subcontext(task_name=phase)
            facts = {} if _ROUTES else {"step": step, "cost": cost}
            task.call_on_fit_task_begin(estimator=self, X=X, y=y, metadata=facts)
            if task.call_on_fit_task_end(estimator=self, X=X, y=y, metadata=facts):
                request_stop()

        first = last = {} if sample_weight is None else {"sample_weight": sample_weight}
        if _ROUTES and sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **first)["callback"]
            first, last = routed["on_fit_task_begin"], routed["on_fit_task_end"]
        try:
            fit = self._init_callback_context(max_subtasks=None)
            fit.call_on_fit_task_begin(estimator=self, X=X, y=y, metadata=first)
            with stoppable() as request_stop:
                yield report
            fit.call_on_fit_task_end(
                estimator=self, X=X, y=y, metadata=last, reconstruction_attributes={}
            )
        finally:
            with_callbacks(lambda estimator: None)(self)  # the public way to tear callbacks down
