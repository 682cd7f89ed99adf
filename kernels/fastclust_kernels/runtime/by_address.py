"""Calling a large routine from a parallel loop through its address.

Numba optimises everything that a parallel loop can reach four times over. For a routine that holds
a whole descent, that would be a quarter of the time to compile a first fit.
"""

from typing import Any

from llvmlite import ir
from numba import prange, types
from numba.core import cgutils

from fastclust_kernels.arrays import signed
from fastclust_kernels.runtime.jit import kernel
from fastclust_kernels.simd.vector import intrinsic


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
        function = convention.get_function_type(types.int64, kinds).as_pointer()
        values = [args[1], *cgutils.unpack_tuple(builder, args[2])]
        callee = builder.inttoptr(args[0], function)
        status, _ = convention.call_function(builder, callee, types.int64, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, types.int64, arguments), emit


@kernel
def _for_each(address: int, count: int, arguments: tuple[Any, ...]) -> None:
    for index in prange(count):
        _call(address, signed(index), arguments)


def for_each(job: Any, count: int, *arguments: Any) -> None:
    """Run ``job(index, *arguments)`` in parallel for each index below ``count``.

    ``job`` is a serial kernel that returns an integer: for a negative index, ``own_address()``.
    Asking it with the same arguments picks the version compiled for their types.
    """
    _for_each(job(-1, *arguments), count, arguments)
