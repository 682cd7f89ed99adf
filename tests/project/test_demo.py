import re

import pytest

from bench import demo
from fastclust_kernels.runtime.jit import Kernel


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
    called, call = set(), Kernel.__call__

    def note(kernel, *args):
        called.add((kernel.name, kernel.signatures.variant_of(args), kernel.modes[0]))
        return call(kernel, *args)

    monkeypatch.setattr(Kernel, "__call__", note)
    demo.main()
    assert called == {build[:3] for build in demo.needed()}, "Update KERNELS in bench/demo.py."
