"""The decorators that make kernels and routines.

A ``kernel`` is a parallel driver that Python calls. A ``routine`` is a serial piece that only
compiled code calls. At its first call a kernel is loaded from the store, or else compiled.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba

from fastclust_kernels.runtime.digest import digest
from fastclust_kernels.runtime.numba_internals import load_or_compile
from fastclust_kernels.runtime.signatures import Signatures, Variant
from fastclust_kernels.runtime.store import Entry
from fastclust_kernels.runtime.threads import is_serial, launch

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Full fastmath would make isnan and isinf return False.
_REORDER = {"reassoc", "contract"}


class Kernel(Generic[P, R]):
    """A function compiled with ``njit(parallel=True)``, and its serial twin."""

    modes: tuple[bool, ...] = (True, False)
    """The values of ``parallel`` for which it is compiled."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self.name = f"{function.__module__.partition('.')[2]}.{function.__name__}"
        # Read now: after an upgrade, the files no longer describe the code in this process.
        self._digest = digest(Path(function.__code__.co_filename))
        self._ready: dict[tuple[Variant, bool], Callable[..., R]] = {}
        functools.update_wrapper(self, function)

    @functools.cached_property
    def signatures(self) -> Signatures:
        return Signatures(self._function)

    def family(self) -> list["Kernel[..., Any]"]:
        """This kernel, and any that it makes to launch itself."""
        return [self]

    def entry(self, variant: Variant, parallel: bool) -> Entry:
        mode = "parallel" if parallel else "serial"
        return Entry(".".join([self.name, *variant, mode]), self._digest)

    def dispatcher(self, parallel: bool) -> Any:
        """Return a new Numba function, with nothing compiled yet."""
        source = self._function
        twin = FunctionType(source.__code__, source.__globals__)
        # Machine code is looked up by name, so the two twins need different ones.
        twin.__qualname__ = f"{source.__name__}_{'parallel' if parallel else 'serial'}"
        return numba.njit(parallel=parallel, nogil=True, **_OPTIONS)(twin)

    def compiled(self, variant: Variant, parallel: bool) -> Callable[..., R]:
        """Return one variant, from this process, the store or the compiler."""
        if (variant, parallel) not in self._ready:
            entry, function = self.entry(variant, parallel), self.dispatcher(parallel)
            types = self.signatures.argument_types(variant)
            load_or_compile(function, types, entry.fetch, entry.write)
            self._ready[variant, parallel] = function
        return self._ready[variant, parallel]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        signatures, parallel = self.signatures, self.modes[0] and not is_serial()
        key, arguments = (signatures.variant_of(args), parallel), signatures.conformed(args)
        function = self._ready.get(key) or self.compiled(*key)
        return launch(function, arguments) if parallel else function(*arguments)


class SerialKernel(Kernel[P, R]):
    """An entry point for work that is sequential by nature, or too small to share."""

    modes = (False,)


kernel = Kernel
serial_kernel = SerialKernel


def _callee(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    options = {"no_cpython_wrapper": True, **_OPTIONS, **options}
    return cast(Callable[P, R], numba.njit(**options)(function))


def routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a callee that neither allocates nor returns arrays, so counts no references."""
    return _callee(function, _nrt=False)


def reordering_routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a ``routine`` whose sums may be reordered, so that they vectorise."""
    return _callee(function, _nrt=False, fastmath=_REORDER)


def allocating_routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a callee that makes arrays of its own."""
    return _callee(function, _nrt=True)


def inline_routine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a ``routine`` that runs once for each row, where a call would cost too much."""
    return _callee(function, _nrt=False, forceinline=True)
