"""Show that the speed checks can fail: ``make perf-sabotage``.

Each fault is appended to one kernel file in a temporary copy of the tree. All leave every
result as it was, so the checks of cost must still pass.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from bench.harness.machine import ROOT, git
from bench.harness.report import markdown
from bench.perf.timer import ENGINE, SHIPPED
from fastclust_kernels.runtime.precompile import copy_stored


class Fault(NamedTuple):
    module: str
    code: str
    caught_by: str


_LANE_BY_LANE = """
def _lane_by_lane(builder, *operands):
    result = operands[0]
    for lane in map(ir.IntType(32), range(result.type.count)):
        a, b, c = (builder.extract_element(operand, lane) for operand in operands)
        result = builder.insert_element(result, builder.fma(a, b, c), lane)
    return result


multiply_add = intrinsic(lambda typer, a, b, c: _lanewise(_lane_by_lane, a, b, c))
FAST_PAIRS = False
"""
_ONE_SHARE = """
_shared = reassign_share


@allocating_routine
def reassign_share(X, centers, panel, motion, share, shares, labels, upper, lower, clock, bounds):
    if share:
        return 0
    return _shared(X, centers, panel, motion, share, signed(1), labels, upper, lower, clock, bounds)
"""
FAULTS = {
    # With this allowance for rounding, no bound ever rules a centre out.
    "pruning off": Fault("simd/rows", "SLACK = 1e9", "test_distances"),
    # The first share takes all rows, and the others none.
    "one share": Fault("assign/hamerly", _ONE_SHARE, "test_serial_share"),
    "scalar kernel": Fault("simd/vector", _LANE_BY_LANE, "test_assignment_is_vectorised[float32]"),
}


def _failures(fault: Fault, tree: Path) -> dict[str, str]:
    """Run the checks on a broken copy, and give the message of each that did not pass."""
    for name in (*ENGINE, "bench", ".benchmarks"):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("results"))
    shutil.copy(ROOT / "pyproject.toml", tree)
    copy_stored(tree / SHIPPED)  # only the kernels that the fault reaches are compiled
    source = tree / "kernels" / "fastclust_kernels" / f"{fault.module}.py"
    source.write_text(f"{source.read_text(encoding='utf-8')}\n{fault.code}\n", encoding="utf-8")
    settings = {
        "PYTHONPATH": os.pathsep.join([str(tree), str(tree / "kernels")]),
        "NUMBA_CACHE_DIR": str(tree / "store"),  # broken code stays in the copy
        "GIT_DIR": git("rev-parse", "--absolute-git-dir") or "",
    }
    command = [sys.executable, "-m", "pytest", "bench/perf", "--junit-xml=outcome.xml"]
    subprocess.run(command, cwd=tree, env=os.environ | settings, stdout=subprocess.DEVNULL)
    return {
        test.attrib["name"]: outcome.attrib["message"].splitlines()[0]
        for test in ElementTree.parse(tree / "outcome.xml").iter("testcase")
        for outcome in test
        if outcome.tag in ("failure", "error")
    }


def main() -> int:
    unproven = 0
    for name, fault in FAULTS.items():
        print(f"## {name}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            failures = _failures(fault, Path(folder).resolve())
        print(markdown(["check that failed", "message"], failures.items()))
        caught = any(test.startswith(fault.caught_by) for test in failures)
        broken = any(
            test.startswith("test_cost") or not message.startswith("AssertionError")
            for test, message in failures.items()
        )
        verdict = "Caught." if caught else "NOT CAUGHT."
        print("INCONCLUSIVE: the fault broke more than speed." if broken else verdict, "\n")
        unproven += broken or not caught
    return int(unproven > 0)


if __name__ == "__main__":
    sys.exit(main())
