import re

import pytest

from bench import demo
from fastclust_kernels.runtime.by_address import Job
from fastclust_kernels.runtime.jit import Kernel
from fastclust_kernels.runtime.threads import divided_into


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

    def note_job(job, variant, address=Job.address):
        called.add((job.name, variant, False))
        return address(job, variant)

    monkeypatch.setattr(Kernel, "__call__", note)
    monkeypatch.setattr(Job, "address", note_job)
    with divided_into(2):
        demo.main()
    assert called == {build[:3] for build in demo.needed()}, "Update KERNELS in bench/demo.py."
