"""The build hook that puts compiled kernels into the wheel. docs/install.md describes it."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging import tags
from packaging.requirements import Requirement

_KERNELS_NEED = ("joblib", "llvmlite", "numba", "numpy", "platformdirs", "psutil", "threadpoolctl")
_DESCRIBE = """
import importlib.metadata, json, sys
print(json.dumps([importlib.metadata.version("numba"), sys.path]))
"""
_COMPILE = """
import importlib.metadata, pathlib, sys
from fastclust_kernels.runtime import precompile
scratch, levels = pathlib.Path(sys.argv[1]), sys.argv[2]
pins = [f"{name}=={importlib.metadata.version(name)}" for name in ("llvmlite", "numba")]
(scratch / "pins").write_text(" ".join(pins))
which = {"host": [False], "all": [True]}.get(levels, [True, levels])
try:
    precompile.compile_all(precompile.missing(*which))
finally:
    precompile.copy_stored(scratch / "compiled", *which)
"""
_ARM = "aarch64"


def _users_python() -> str:
    """The Python for which pip is installing.

    That is this one, unless pip builds in a virtual environment of its own (``venv-isolation``).
    Such an environment records the command that made it, which starts with pip's Python.
    """
    if Path(sys.prefix).name.startswith("pip-build-env-"):
        settings = Path(sys.prefix, "pyvenv.cfg").read_text("utf-8")
        if maker := re.search(r"^command = (.+?) -m venv ", settings, re.MULTILINE):
            return maker[1]
    return sys.executable


def search_path(numba: Requirement) -> list[str]:
    """Where to import from, so as to compile with the Numba that will be installed beside us.

    Stored code holds for one version of Numba. An isolated build gets the newest, but pip keeps a
    version that the user already has. Where pip builds with the user's own Python, it hides that
    Python's packages by a ``sitecustomize.py`` on ``PYTHONPATH``, which we therefore leave out.
    """
    ours = [folder for folder in sys.path if not Path(folder, "sitecustomize.py").is_file()]
    command = [_users_python(), "-E", "-P", "-c", _DESCRIBE]
    if (asked := subprocess.run(command, capture_output=True, text=True)).returncode == 0:
        version, installed = json.loads(asked.stdout.splitlines()[-1])
        if numba.specifier.contains(version, prereleases=True):
            return installed + ours
    return ours


def _portable_tag(machine: str) -> str:
    """The kernels link to no library by version, so any distribution with glibc can run them."""
    tag = next(tags.sys_tags())
    return f"{tag.interpreter}-{tag.abi}-manylinux_2_17_{machine}"


class CompiledKernels(BuildHookInterface):
    """``FASTCLUST_PRECOMPILE`` names the levels to ship: host (the default), all or none.

    On Linux it may also be aarch64, for a wheel for Arm that is built on any processor.
    """

    @property
    def _levels(self) -> str:
        value = os.environ.get("FASTCLUST_PRECOMPILE") or "host"
        if value not in ("host", "all", "none") and (value, sys.platform) != (_ARM, "linux"):
            raise ValueError(
                f"FASTCLUST_PRECOMPILE must be host, all or none, or on Linux {_ARM}, "
                f"got {value!r}."
            )
        return value

    @property
    def _requirements(self) -> dict[str, Requirement]:
        return {need.name: need for need in map(Requirement, self.metadata.core.dependencies)}

    def dependencies(self) -> list[str]:
        needed = () if self._levels == "none" else _KERNELS_NEED
        return [str(self._requirements[name]) for name in needed]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or self._levels == "none":
            return
        self._scratch = tempfile.TemporaryDirectory()  # deleted with the hook
        try:
            self._compile(self._scratch.name)
        except Exception as error:
            if self._levels != "host":  # a wheel to hand out must be complete
                raise
            self.app.display_warning(
                f"fastclust: not every kernel could be compiled now ({error}). "
                "The rest will be compiled when they are first used."
            )
        if any((compiled := Path(self._scratch.name, "compiled")).glob("*")):
            build_data["force_include"][str(compiled)] = "fastclust_kernels/compiled"
            # Beside any other Numba, even a patch release, none of the kernels would be loaded.
            build_data["dependencies"] += compiled.with_name("pins").read_text().split()
            build_data["pure_python"], build_data["infer_tag"] = False, True
            if self._levels == _ARM:
                build_data["tag"] = _portable_tag(_ARM)
            elif self._levels == "all" and platform.libc_ver()[0] == "glibc":
                build_data["tag"] = _portable_tag(platform.machine())

    def _compile(self, folder: str) -> None:
        path = [str(Path(self.root, "kernels")), *search_path(self._requirements["numba"])]
        status = subprocess.call(
            [sys.executable, "-P", "-c", _COMPILE, folder, self._levels],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
        )
        if status:
            raise ChildProcessError(f"the compiler ended with status {status}")
