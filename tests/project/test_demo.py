import re

import pytest

from bench import demo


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
