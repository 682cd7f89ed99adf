"""Filling the store with every kernel, in several processes at once.

Run as a module, this is one of those processes: it compiles each kernel that its input names.
"""

import collections
import importlib
import json
import os
import pkgutil
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import fastclust_kernels
from fastclust_kernels.runtime import store
from fastclust_kernels.runtime.jit import Kernel
from fastclust_kernels.runtime.levels import LEVEL, MACHINE, TARGET, Level, levels_of
from fastclust_kernels.runtime.signatures import Variant
from fastclust_kernels.runtime.threads import cores

# The longest kernel takes over a sixteenth of the whole, so more processes would only take memory.
_MOST_PROCESSES = 16
_STORED, _LOST = "fastclust: stored\n", "fastclust: lost\n"


class Build(NamedTuple):
    """One file of the store."""

    name: str
    variant: Variant
    parallel: bool
    level: Level | None
    """None stands for this very processor, when it is older than every level."""


def kernels() -> dict[str, Kernel[..., Any]]:
    """Every kernel of the package, by name."""
    found = pkgutil.walk_packages(fastclust_kernels.__path__, "fastclust_kernels.")
    modules = [importlib.import_module(module.name) for module in found]
    values = (value for module in modules for value in vars(module).values())
    families = (value.family() for value in values if isinstance(value, Kernel))
    return {kernel.name: kernel for family in families for kernel in family}


def files(all_levels: bool = False, family: str = MACHINE) -> dict[Build, Path | None]:
    """Every build for this processor's level, or for all of a family's, and its file if any."""
    found = {}
    for level in (all_levels and levels_of(family)) or (LEVEL,):
        for name, kernel in kernels().items():
            for variant in kernel.signatures.variants():
                for parallel in kernel.modes:
                    stored = kernel.entry(variant, parallel).find([level.name if level else TARGET])
                    found[Build(name, variant, parallel, level)] = stored[0] if stored else None
    return found


def missing(all_levels: bool = False, family: str = MACHINE) -> list[Build]:
    return [build for build, path in files(all_levels, family).items() if path is None]


def copy_stored(folder: Path, all_levels: bool = False, family: str = MACHINE) -> None:
    """Copy the builds that are stored, and none that are out of date, as for a wheel."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in filter(None, files(all_levels, family).values()):
        shutil.copyfile(path, folder / path.name)


def compile_all(
    builds: Iterable[Build], jobs: int | None = None, done: Callable[[], None] = lambda: None
) -> None:
    """Compile and store the builds in ``jobs`` processes, and call ``done`` after each."""
    by_level = collections.defaultdict(list)
    for build in builds:
        by_level[build.level].append(build)
    for share in by_level.values():
        _compile_level(share, jobs or min(cores(), _MOST_PROCESSES), done)


def _compile_level(builds: list[Build], jobs: int, done: Callable[[], None]) -> None:
    environment = os.environ | (level.environment if (level := builds[0].level) else {})
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    # A process compiles a routine once for all kernels that call it with the same types. So half
    # of the processes start among the float32 variants, and half among the float64 ones.
    waiting = collections.deque(sorted(builds, key=lambda build: _place(build.variant)))

    def work(index: int) -> None:
        try:
            _feed_worker(waiting.popleft if index % 2 else waiting.pop, environment, done)
        finally:
            waiting.clear()  # after a failure, the others stop too

    count = min(len(builds), jobs)
    with ThreadPoolExecutor(count) as pool:
        try:
            list(pool.map(work, range(count)))
        finally:
            waiting.clear()  # and so they do after an interrupt


def _place(variant: Variant) -> int:
    return ("float64" in variant) - ("float32" in variant)


def _feed_worker(
    take: Callable[[], Build], environment: dict[str, str], done: Callable[[], None]
) -> None:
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
            print(json.dumps(build[:3]), file=worker.stdin, flush=True)
            # Numba's debugging options, or a site's start-up script, may print other lines.
            answer = next((line for line in worker.stdout if line in (_STORED, _LOST)), None)
            if answer is None:
                raise ChildProcessError(
                    f"The process that compiled {build.name} ended with status {worker.wait()}."
                )
            if answer == _LOST:
                raise OSError(
                    f"No kernel can be stored in {' or '.join(map(str, store.folders()))}. "
                    "Set NUMBA_CACHE_DIR to a folder with room that you can write."
                )
            done()


def _serve() -> None:
    store.Entry.announced = True  # whoever started this process knows that it compiles
    by_name = kernels()
    for line in sys.stdin:
        name, variant, parallel = json.loads(line)
        by_name[name].compiled(tuple(variant), parallel)
        stored = by_name[name].entry(tuple(variant), parallel).find()
        print(f"\n{_STORED if stored else _LOST}", end="", flush=True)


if __name__ == "__main__":
    _serve()
