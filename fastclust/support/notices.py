"""Warnings that a caller can collect in its own thread.

``warnings.catch_warnings`` changes the whole process, so calls from two threads would take each
other's warnings, and could leave them all silenced.
"""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_collected: ContextVar[list[Warning] | None] = ContextVar("collected", default=None)


def warn(message: str | Warning, category: type[Warning] = UserWarning, *, stacklevel: int) -> None:
    """Do as ``warnings.warn`` does, unless this thread is inside ``collecting``."""
    if (collected := _collected.get()) is None:
        warnings.warn(message, category, stacklevel=stacklevel + 1)  # noqa: TID251
    else:
        collected.append(message if isinstance(message, Warning) else category(message))


@contextlib.contextmanager
def collecting() -> Iterator[list[Warning]]:
    """Give a list that receives this thread's warnings, in place of the user."""
    collected: list[Warning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
