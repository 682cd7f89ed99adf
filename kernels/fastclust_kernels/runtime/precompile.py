"""Filling the store with every kernel, in several processes at once.

Run as a module, this is one of those processes: it compiles each kernel that its input names.
"""

import collections
import importlib
import json
import os
import pkgutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import joblib

import fastclust_kernels
from fastclust_kernels.runtime import store
from fastclust_kernels.runtime.jit import Kernel
from fastclust_kernels.runtime.levels import LEVEL, Level
from fastclust_kernels.runtime.signatures import Variant


class Build(NamedTuple):
    """One file of the store."""

    name: str
    variant: Variant
    parallel: bool


def kernels() -> dict[str, Kernel[..., Any]]:
    """Every kernel of the package, by name."""
    found = pkgutil.walk_packages(fastclust_kernels.__path__, "fastclust_kernels.")
    modules = [importlib.import_module(module.name) for module in found]
    values = (value for module in modules for value in vars(module).values())
    families = (value.family() for value in values if isinstance(value, Kernel))
    return {kernel.name: kernel for family in families for kernel in family}


def missing() -> list[Build]:
    """The builds that this process would have to compile."""
    return [
        Build(name, variant, parallel)
        for name, kernel in kernels().items()
        for variant in kernel.signatures.variants()
        for parallel in kernel.modes
        if kernel.entry(variant, parallel).read() is None
    ]


def _work(take: Callable[[], Build], environment: dict[str, str]) -> None:
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as worker:
        assert worker.stdin and worker.stdout
        while True:
            try:
                build = take()
            except IndexError:
                return
            print(json.dumps(build), file=worker.stdin, flush=True)
            if not worker.stdout.readline():
                raise RuntimeError(f"{build.name} could not be compiled; the error is above.")


def compile_all(builds: list[Build], level: Level | None = LEVEL, jobs: int | None = None) -> None:
    """Compile ``builds`` for a level, or for this very processor, and write them to the store."""
    environment = os.environ | (level.environment if level else {})
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    # A process compiles a routine once for all kernels that call it with the same types. So half
    # of the processes start among the float32 variants, and half among the float64 ones.
    waiting = collections.deque(sorted(builds, key=lambda build: _place(build.variant)))
    ends = [waiting.pop, waiting.popleft]
    count = min(len(builds), jobs or joblib.cpu_count())
    with ThreadPoolExecutor(max(1, count)) as pool:
        try:
            list(pool.map(lambda index: _work(ends[index % 2], environment), range(count)))
        finally:
            waiting.clear()


def _place(variant: Variant) -> int:
    return ("float64" in variant) - ("float32" in variant)


def _serve() -> None:
    store.Entry.announced = True  # whoever started this process knows that it compiles
    by_name = kernels()
    for line in sys.stdin:
        name, variant, parallel = json.loads(line)
        by_name[name].compiled(tuple(variant), parallel)
        print("done", flush=True)


if __name__ == "__main__":
    _serve()
