"""All that the store asks of Numba's private names. A test fails when one of them changes."""

import functools
import os
import pickle
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import codegen, compiler, config, serialize
from numba.core.runtime.nrt import rtsys

CROSS = "_FASTCLUST_CROSS"
"""Names another family of processors, in a process that compiles for it and runs no kernel."""


def _with_machine(machine: str) -> None:
    """Make Numba compile for another family of processors, under this operating system."""
    triple = f"{machine}-{binding.get_process_triple().partition('-')[2]}"
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.get_process_triple = lambda: triple
    binding.Target.from_default_triple = lambda: binding.Target.from_triple(triple)


if CROSS in os.environ:
    _with_machine(os.environ[CROSS])


def machine() -> str:
    """The family of processors that Numba compiles for.

    ``platform.machine()`` would name the hardware, even where that only emulates this Python.
    """
    family = str(binding.get_process_triple()).partition("-")[0]
    return "aarch64" if family == "arm64" else family


def processor() -> tuple[str, str]:
    """The processor and the features that Numba compiles for, which its settings can overrule."""
    name, features = config.CPU_NAME, config.CPU_FEATURES  # type: ignore[attr-defined]
    return (
        binding.get_host_cpu_name() if name is None else name,
        codegen.get_host_cpu_features() if features is None else features,
    )


def _without_bitcode(result: Any) -> tuple[Any, ...]:
    """Numba's record of a compiled function, less the bitcode that it keeps for inlining.

    No compiled code calls a kernel, and the bitcode is three quarters of the record. Numba also
    reads from it which names are defined, so an empty function stands in for the entry point.
    """
    (name, kind, (machine_code, _)), *rest = result._reduce()
    module, nothing = ir.Module(), ir.FunctionType(ir.VoidType(), ())
    entry = ir.Function(module, nothing, result.fndesc.llvm_cpython_wrapper_name)
    ir.IRBuilder(entry.append_basic_block()).ret_void()
    return (name, kind, (machine_code, binding.parse_assembly(str(module)).as_bitcode())), *rest


class _Cache:
    """What a dispatcher expects of its cache, for a dispatcher with a single signature."""

    cache_path = None

    def __init__(self, read: Callable[[], bytes | None], write: Callable[[bytes], None]) -> None:
        self._read, self._write = read, write

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (code := self._read()) is None:
            return None
        # Numba's cache calls context.refresh() here, which sets up the whole compiler. Finished
        # code needs only the allocator.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise RuntimeError(f"{result.fndesc.qualname} holds an address of this process.")
        self._write(serialize.dumps(_without_bitcode(result)))


def load_or_compile(
    dispatcher: Any,
    argument_types: tuple[Any, ...],
    read: Callable[[], bytes | None],
    write: Callable[[bytes], None],
) -> None:
    """Give a new dispatcher its one signature: from ``read``, or else compiled and written."""
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError(
            "NUMBA_DISABLE_JIT is set, but fastclust's kernels use vector instructions and cannot "
            "run as plain Python. Unset it for the code that calls fastclust."
        )
    dispatcher._cache = _Cache(read, write)
    dispatcher.compile(argument_types)
    dispatcher.disable_compile()


@functools.cache
def entry_point(dispatcher: Any) -> int:
    """The address of a dispatcher's one function, as compiled code calls it."""
    (result,) = dispatcher.overloads.values()
    # The library itself knows only the names in its bitcode, which a stored kernel no longer has.
    found = int(result.library.codegen._engine.get_function_address(result.fndesc.llvm_func_name))
    if not found:
        raise RuntimeError(f"Numba has no machine code for {result.fndesc.qualname}.")
    return found
