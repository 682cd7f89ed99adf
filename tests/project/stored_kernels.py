"""A pytest plugin that fails the run if a test had to compile a kernel.

``make test`` loads it after filling the store. A test that fails here has called compiled code
that ``fastclust.precompile()`` does not know: a plain ``njit`` function, or a kernel that is no
global of a module in ``fastclust_kernels``. Users would wait for it in their first fit.
"""

import threading

import pytest
from numba.core import event

from fastclust_kernels.distance.coordinatewise import pairwise
from fastclust_kernels.runtime import store

_BEFORE = pytest.StashKey()


class _Compiles(event.Listener, threading.local):
    """Notes our functions that Python has had compiled, and not the routines that those call."""

    depth = 0

    def __init__(self, names):
        self.names = names

    def on_start(self, compiling):
        dispatcher = compiling.data["dispatcher"]
        function = dispatcher.py_func
        ours = (function.__module__ or "").startswith("fastclust")
        if ours and not self.depth and dispatcher is not pairwise:  # the loop for a user's metric
            self.names.append(f"{function.__module__}.{function.__name__}")
        self.depth += 1

    def on_end(self, _):
        self.depth -= 1


@pytest.fixture(autouse=True)
def _nothing_is_compiled():
    with event.install_listener("numba:compile", _Compiles(compiled := [])):
        yield
    assert not compiled, f"Not in the store: {', '.join(compiled)}"


def _stored():
    return {path.name for path in store.folders()[0].glob("*.kernel")}


def pytest_sessionstart(session):
    session.stash[_BEFORE] = _stored()


def pytest_sessionfinish(session):
    """New files show what the tests' own processes, and fixtures of a wider scope, compiled."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and (added := _stored() - session.stash[_BEFORE]):
        reporter.write_line(f"\nThe tests had to compile {', '.join(sorted(added))}", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
