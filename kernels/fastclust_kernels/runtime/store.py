"""Compiled kernels on disk: one file for each, named by everything that its code depends on.

Numba's own cache would not do. It reads only folders that it can write, trusts file times, which
installers change, and numbers its files without a lock.
"""

import contextlib
import hashlib
import os
import sys
import sysconfig
import time
import uuid
import zlib
from pathlib import Path

import llvmlite
import numba
import platformdirs

from fastclust_kernels.runtime.levels import RUNNABLE, TARGET

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "compiled"
"""The kernels that came with the install. Nothing is written or cleared here."""
_SUFFIX = ".kernel"
_UNUSED_SECONDS = 60 * 24 * 3600
_TOOLS = f"{numba.__version__} {llvmlite.__version__} {sys.implementation.cache_tag}"


def folders() -> list[Path]:
    """Where new kernels go: to the first of these that can be written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "fastclust")]
    return [_PACKAGE / "__pycache__" / "compiled", platformdirs.user_cache_path("fastclust")]


def _clear_unused(folder: Path) -> None:
    for path in folder.glob(f"*{_SUFFIX}*"):
        with contextlib.suppress(OSError):  # another process may have cleared it
            if path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                path.unlink()


class Entry:
    """The place of one compiled kernel. ``digest`` is the fingerprint of its source."""

    announced = False
    """Whether this process has said that it compiles."""

    def __init__(self, name: str, digest: str) -> None:
        key = f"{digest} {_TOOLS} {sysconfig.get_platform()}"
        self.name, self._key = name, hashlib.sha256(key.encode()).hexdigest()[:16]

    def file_name(self, target: str = TARGET) -> str:
        return f"{self.name}.{target}.{self._key}{_SUFFIX}"

    def read(self) -> bytes | None:
        """Return code that this processor can run. A damaged file fails zlib's checksum."""
        for folder in (SHIPPED, *folders()):
            for path in (folder / self.file_name(target) for target in RUNNABLE):
                try:
                    code = zlib.decompress(path.read_bytes())
                except (OSError, zlib.error):
                    continue
                if folder != SHIPPED:
                    with contextlib.suppress(OSError):
                        os.utime(path)  # marks it as still in use
                return code
        return None

    def fetch(self) -> bytes | None:
        """``read``, for a caller that will otherwise compile. The first such wait is explained."""
        code = self.read()
        if code is None and not Entry.announced and sys.stderr:
            Entry.announced = True
            print(
                f"fastclust: compiling kernels for Numba {numba.__version__} on this processor. "
                "Each is compiled once; fastclust.precompile() does all of them now.",
                file=sys.stderr,
            )
        return code

    def write(self, code: bytes) -> None:
        """Store the code whole or not at all. If no folder takes it, it is compiled next time."""
        packed = zlib.compress(code, 9)
        for folder in folders():
            scratch = folder / f"{self.file_name()}.{uuid.uuid4().hex}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                scratch.write_bytes(packed)
                scratch.replace(folder / self.file_name())
            except OSError:
                with contextlib.suppress(OSError):
                    scratch.unlink()
            else:
                _clear_unused(folder)
                return
