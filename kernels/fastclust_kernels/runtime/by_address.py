"""Calling one kernel from another through its address.

A plain call would compile the callee again for each caller, and four times over inside a parallel
loop. By address, a search can use the very kernels that Python calls, as either of their twins.
"""

from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec

import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils

from fastclust_kernels.arrays import I64
from fastclust_kernels.runtime.jit import Kernel, SerialKernel
from fastclust_kernels.runtime.numba_internals import entry_point
from fastclust_kernels.runtime.signatures import Signatures, Variant
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.simd.vector import intrinsic

P = ParamSpec("P")


def address(kernel: Kernel[..., Any], variant: Variant, parallel: bool = False) -> int:
    """Where a kernel's machine code is, for ``call``. It must return nothing.

    A parallel twin may be called only from a kernel that ``threads.launch`` runs, and not from a
    parallel loop.
    """
    return entry_point(kernel.compiled(variant, parallel))


@intrinsic
def call(typer: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at an address. Nothing checks that the arguments have its types."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        convention, kinds = context.call_conv, tuple(arguments)
        function = ir.PointerType(convention.get_function_type(types.none, kinds))
        callee, values = builder.inttoptr(args[0], function), cgutils.unpack_tuple(builder, args[1])
        status, _ = convention.call_function(builder, callee, types.none, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, arguments), emit


@intrinsic
def _take_next(typer: Any, counter: Any) -> Any:
    """Add 1 to the first value of an int64 array, atomically, and return what it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", place, ir.Constant(ir.IntType(64), 1), "monotonic")

    return types.int64(counter), emit


def _for_each(
    address: int, count: int, threads: int, taken: I64, arguments: tuple[Any, ...]
) -> None:
    for _ in prange(threads):
        index = _take_next(taken)
        while index < count:
            call(address, (index, *arguments))
            index = _take_next(taken)


class _LoopSignatures(Signatures):
    """The signatures of ``_for_each`` around a job that has these."""

    def variant_of(self, args: tuple[Any, ...]) -> Variant:
        return super().variant_of(args[1:2] + args[-1])

    def argument_types(self, variant: Variant) -> tuple[Any, ...]:
        _, *arguments = super().argument_types(variant)
        return *[types.int64] * 3, types.int64[::1], types.BaseTuple.from_types(arguments)


class Job(SerialKernel[Concatenate[int, P], None], Generic[P]):
    """A serial kernel to run for many indices at once."""

    def __init__(self, function: Callable[Concatenate[int, P], None]) -> None:
        super().__init__(function)
        self.loop = Kernel(_for_each)
        self.loop.name, self.loop._digest = f"{self.name}.loop", self._digest
        self.loop.signatures = _LoopSignatures(function)

    def family(self) -> list[Kernel[..., Any]]:
        return [self, self.loop]

    def for_each(self, count: int, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run ``job(index, *args)`` for each index below ``count``.

        A thread takes the next index whenever it is free, so jobs may differ in length.
        """
        if count == 1:
            self(0, *args, **kwargs)
        elif count:
            code = address(self, self.signatures.variant_of((0, *args)))
            self.loop(code, count, min(count, shares()), np.zeros(1, np.int64), args)


job = Job
