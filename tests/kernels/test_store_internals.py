"""The private names of Numba that ``runtime/numba_internals.py`` relies on.

A failure here means that this version of Numba has changed one. Mend that module before the
upper bound on Numba in ``pyproject.toml`` is raised.
"""

import inspect
import pickle

import numba
import numpy as np
import pytest
from numba.core import caching, compiler
from numba.core.runtime.nrt import rtsys

from fastclust_kernels.runtime.numba_internals import load_or_compile, processor

VECTOR = (numba.float64[::1],)


def total(values):
    if len(values) == 0:
        raise ValueError("empty")
    return values[0] + values[-1]


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (caching.Cache.load_overload, "self sig target_context"),
        (caching.Cache.save_overload, "self sig data"),
        (rtsys.initialize, "ctx"),
        (
            compiler.CompileResult._rebuild,
            "target_context libdata fndesc env signature objectmode lifted typeann reload_init "
            "referenced_envs",
        ),
    ],
)
def test_the_parameters_are_as_we_know_them(function, parameters):
    assert list(inspect.signature(function).parameters) == parameters.split()


def test_a_dispatcher_writes_to_our_cache_and_reads_from_it():
    written = []
    load_or_compile(numba.njit(total), VECTOR, lambda: None, written.append)
    (code,) = written
    _, kind, (machine_code, bitcode) = pickle.loads(code)[0]
    assert kind == "object" and b"total" in machine_code and bitcode

    loaded = numba.njit(lambda values: 0.0)
    load_or_compile(loaded, VECTOR, lambda: code, written.append)
    assert loaded(np.array([1.0, 9.0, 2.0])) == 3.0 and len(written) == 1
    with pytest.raises(ValueError, match="empty"):
        loaded(np.empty(0))
    with pytest.raises(TypeError, match="No matching definition"):
        loaded(np.ones(3, np.float32))


def test_the_processor_is_the_one_that_numba_compiles_for():
    _, name, features = numba.njit(total).targetctx.codegen().magic_tuple()
    assert processor() == (name, features)
