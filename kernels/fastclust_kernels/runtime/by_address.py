"""Calling a large routine from a parallel loop through its address.

Numba optimises everything that a parallel loop can reach four times over. For a routine that holds
a whole descent, that would be a quarter of the time to compile a first fit.
"""

from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec

from llvmlite import ir
from numba import prange, types
from numba.core import cgutils

from fastclust_kernels.arrays import signed
from fastclust_kernels.runtime.jit import Kernel, SerialKernel
from fastclust_kernels.runtime.signatures import Signatures, Variant
from fastclust_kernels.simd.vector import intrinsic

P = ParamSpec("P")


@intrinsic
def own_address(typer: Any) -> Any:
    """The address of the compiled function that calls this."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.function, ir.IntType(64))

    return types.int64(), emit


@intrinsic
def _call(typer: Any, address: Any, index: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        convention, kinds = context.call_conv, (types.int64, *arguments)
        function = ir.PointerType(convention.get_function_type(types.int64, kinds))
        values = [args[1], *cgutils.unpack_tuple(builder, args[2])]
        callee = builder.inttoptr(args[0], function)
        status, _ = convention.call_function(builder, callee, types.int64, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, types.int64, arguments), emit


def _for_each(address: int, count: int, arguments: tuple[Any, ...]) -> None:
    for index in prange(count):
        _call(address, signed(index), arguments)


class _LoopSignatures(Signatures):
    """The signatures of ``_for_each`` around a job that has these."""

    def variant_of(self, args: tuple[Any, ...]) -> Variant:
        return super().variant_of(args[1:2] + args[2])

    def argument_types(self, variant: Variant) -> tuple[Any, ...]:
        _, *arguments = super().argument_types(variant)
        return types.int64, types.int64, types.BaseTuple.from_types(arguments)


class Job(SerialKernel[Concatenate[int, P], int], Generic[P]):
    """A serial kernel to run for many indices at once. Given -1, it returns ``own_address()``."""

    def __init__(self, function: Callable[Concatenate[int, P], int]) -> None:
        super().__init__(function)
        self.loop = Kernel(_for_each)
        self.loop.name, self.loop._digest = f"{self.name}.loop", self._digest
        self.loop.signatures = _LoopSignatures(function)

    def family(self) -> list[Kernel[..., Any]]:
        return [self, self.loop]

    def for_each(self, count: int, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run ``job(index, *args)`` in parallel for each index below ``count``."""
        self.loop(self(-1, *args, **kwargs), count, args)


job = Job
