import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from bench.harness.machine import ROOT, git
from bench.perf.figures import baseline
from bench.perf.timer import ENGINE, SHIPPED, Timer
from fastclust_kernels.runtime.precompile import copy_stored


def _pinned_tree(commit):
    """The engine at a commit, or None. It is kept, and with it its compiled kernels."""
    tree = ROOT / ".benchmarks" / commit
    if not tree.is_dir():
        tree.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
            archive, unpacked = Path(scratch, "engine.zip"), Path(scratch, "engine")
            if git("archive", f"--output={archive}", commit, *ENGINE) is None:
                return None
            shutil.unpack_archive(archive, unpacked)
            copy_stored(unpacked / SHIPPED)  # it compiles only the kernels that have changed
            unpacked.rename(tree)
    return tree


@pytest.fixture(scope="session", autouse=True)
def pinned_timer(request):
    """Started first of all, so that the pinned commit compiles beside the other checks."""
    wanted = any("timers" in item.fixturenames for item in request.session.items)
    tree = _pinned_tree(baseline()["commit"]) if wanted else None
    with contextlib.closing(Timer(tree)) if tree else contextlib.nullcontext() as timer:
        yield timer


@pytest.fixture(scope="session")
def timers(pinned_timer):
    if pinned_timer is None:
        pytest.skip(f"the pinned commit {baseline()['commit'][:10]} is not in this clone's history")
    with contextlib.closing(Timer(ROOT)) as current:
        yield pinned_timer, current


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed"):
        for label, value in report.user_properties:
            terminalreporter.write_line(f"{report.head_line}: {label}: {value}")
