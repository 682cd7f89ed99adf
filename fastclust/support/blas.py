"""Linear algebra whose rounding does not depend on the number of threads."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController


class _Users:
    """The limit holds for the whole process, so the last user to leave lifts it."""

    lock = threading.Lock()
    count = 0
    limit: Any = None


_libraries = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS and LAPACK on the calling thread, where they also leave the kernels their cores.

    Apple's Accelerate takes no such limit, so nothing but the last digits may depend on this.
    """
    with _Users.lock:
        if not _Users.count:
            _Users.limit = _libraries().limit(limits=1, user_api="blas")
        _Users.count += 1
    try:
        yield
    finally:
        with _Users.lock:
            _Users.count -= 1
            if not _Users.count:
                _Users.limit.restore_original_limits()
