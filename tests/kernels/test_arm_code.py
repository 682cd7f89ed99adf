"""What the compiler makes of the search for the two nearest centres on Arm, seen from anywhere."""

import os
import re
import subprocess
import sys

import pytest

from fastclust_kernels.runtime import levels

FOLD = """
import numba, numpy as np
from fastclust_kernels.assign.nearest import _fold
from fastclust_kernels.assign.screen import Panel
row = np.empty(0, np.float32)
types = tuple(map(numba.typeof, (Panel(row[None], row, row, row, 1.0, 1.0, 1.0), 1, row, row)))
_fold.compile(types)
print(_fold.inspect_asm(types))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux compiles for other processors")
@pytest.mark.skipif("NUMBA_BOUNDSCHECK" in os.environ, reason="checks split the loop")
def test_minima_and_maxima_take_one_instruction_each():
    settings = os.environ | levels.levels_of(levels.ARM)[0].environment | {"FASTCLUST_LANES": ""}
    assembly = subprocess.check_output([sys.executable, "-c", FOLD], env=settings, text=True)
    loop = re.search(r"^(\.LBB\w+):((?!^\.LBB).)*?\1\b", assembly, re.MULTILINE | re.DOTALL)[0]
    counts = [len(re.findall(rf"\b{name}\b", loop)) for name in ("fminnm", "fmaxnm", "fcmgt")]
    # Only the label needs a comparison.
    assert counts[0] == 2 * counts[1] == 2 * counts[2] > 0, loop
