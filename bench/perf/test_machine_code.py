"""What the compiler made of the assignment kernel, and of the blocked products."""

import platform
import re

import numba
import pytest
from llvmlite import binding

from fastclust_kernels.assign import hamerly
from fastclust_kernels.simd.blocks import HEIGHT, WIDTH, outer_products
from fastclust_kernels.simd.vector import store

# Two pipes with a latency of four cycles need eight independent multiply-adds in flight.
IN_FLIGHT = 8


def widest_multiply(kind, machine, features):
    """A pattern for the vector multiplies of one kind of number, at the processor's full width."""
    if kind == "int16" and not features.get("avx512vnni" if features.get("avx512f") else "avx2"):
        pytest.skip("this processor multiplies 16-bit integers no faster than floats")
    if machine in ("aarch64", "arm64"):
        lanes = "2d" if kind == "float64" else "4s"
        return rf"\bfmla(\.{lanes}\b|\s+v\d+\.{lanes})"
    if machine not in ("x86_64", "amd64"):
        pytest.skip(f"the vector instructions of {machine} are not known here")
    register = "zmm" if features.get("avx512f") else "ymm" if features.get("avx") else "xmm"
    suffix = "pd" if kind == "float64" else "ps"
    floats = rf"vfmadd\d+{suffix}" if features.get("fma") else rf"v?mul{suffix}"
    operation = "(?:vpmaddwd|vpdpwssd)" if kind == "int16" else floats
    return rf"\b{operation}\b.*%{register}\d+"


def most_in_one_loop(assembly, pattern):
    """The most matches between a label and a jump back to it, with no other label between."""
    loops = re.findall(r"^(\.?LBB\w+):(.*?)(?=^\.?LBB\w+:|\Z)", assembly, re.MULTILINE | re.DOTALL)
    bodies = (re.match(rf".*{re.escape(label)}\b", block, re.DOTALL) for label, block in loops)
    return max((len(re.findall(pattern, body[0])) for body in bodies if body), default=0)


@pytest.fixture(scope="module")
def assembly():
    """Compiled anew, since Numba cannot show stored code."""
    types = hamerly.reassign.signatures.argument_types(("float64", "none"))
    fresh = hamerly.reassign.dispatcher(parallel=True)
    fresh.compile(types)
    return fresh.inspect_asm(types)


@pytest.mark.parametrize("kind", ["float32", "int16"])
def test_assignment_is_vectorised(kind, assembly):
    pattern = widest_multiply(kind, platform.machine().lower(), binding.get_host_cpu_features())
    found = most_in_one_loop(assembly, pattern)
    assert found >= IN_FLIGHT, f"The best inner loop has {found} full-width {kind} multiplies."


def test_assignment_is_parallel(assembly):
    launches = assembly.count("numba_parallel_for")
    assert launches, "The kernel starts no threads, which timings on one thread cannot show."


def test_the_products_of_mixtures_are_blocked():
    @numba.njit("void(f8[::1], f8[::1], i8, f8[::1])")
    def block(left, right, count, out):
        sums = outer_products(left, 0, HEIGHT, right, 0, WIDTH, count, HEIGHT)
        for r in range(HEIGHT):
            store(out, r * WIDTH, sums[r])

    pattern = widest_multiply(
        "float64", platform.machine().lower(), binding.get_host_cpu_features()
    )
    assert most_in_one_loop(block.inspect_asm(block.signatures[0]), pattern) >= IN_FLIGHT
