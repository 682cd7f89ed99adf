import re

import pytest

from bench import demo
from fastclust_kernels.runtime import precompile
from fastclust_kernels.runtime.jit import Kernel
from fastclust_kernels.runtime.threads import divided_into
from fastclust_kernels.search import swaps


def test_the_demo_shows_four_estimators_finding_the_junk_and_beating_scikit_learn(capsys):
    pytest.importorskip("PIL")
    demo.main(step=137)
    rows = re.findall(r"^(.+?) +(\S+) +(\S+) +\S+ +(\d+) of 20", capsys.readouterr().out, re.M)
    *ours, theirs = rows
    assert [row[0] for row in ours] == ["KMeans", "SubsetKMeans", "KMedian", "KMedianPTAS"]
    for _, squares, distances, found in ours:
        assert found == "20"
        assert float(squares) < float(theirs[1]) / 2
        assert float(distances) < float(theirs[2]) / 2


def test_the_demo_precompiles_just_the_kernels_that_it_calls(monkeypatch):
    pytest.importorskip("PIL")
    called, compiled = set(), Kernel.compiled

    def note(kernel, variant, parallel):
        called.add(kernel.name)
        return compiled(kernel, variant, parallel)

    for kernel in precompile.kernels().values():
        monkeypatch.setattr(kernel, "_ready", {})
    swaps.callees.cache_clear()
    monkeypatch.setattr(Kernel, "compiled", note)
    with divided_into(2):
        demo.main()
    assert called == {build.name for build in demo.needed()}, "Update KERNELS in bench/demo.py."
