"""A request to end the running fit early.

Loops that only improve an answer ask for it between their steps. Whatever a whole model needs,
such as k centres and the exact pass that labels the rows, does not ask.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_request = contextvars.ContextVar[threading.Event | None]("request to stop", default=None)


@contextlib.contextmanager
def stoppable() -> Iterator[Callable[[], None]]:
    """Give a function that asks the work inside this context, and no other, to stop."""
    token = _request.set(request := threading.Event())
    try:
        yield request.set
    finally:
        _request.reset(token)


def stop_requested() -> bool:
    request = _request.get()
    return request is not None and request.is_set()


def until_stopped(steps: Iterable[T]) -> Iterator[T]:
    """Give the first step in any case, and the others while there is no request to stop."""
    for step in steps:
        yield step
        if stop_requested():
            return
