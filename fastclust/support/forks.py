"""Noticing a fork that comes before any of the kernels' runtime has been imported."""

import importlib
import os
import sys


def _before_fork() -> None:
    if "numba.np.ufunc.omppool" in sys.modules:
        importlib.import_module("fastclust_kernels.runtime.threads")


def watch_forks() -> None:
    """Have the runtime in place for any fork after Numba has started OpenMP, whoever started it.

    The runtime then keeps the child on one thread. Importing it now would import Numba, and
    importing it in the child is too late where the system does not say who was forked.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork)
