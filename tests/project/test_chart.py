"""The README's chart shows every measured figure, and cannot pass a trial off as a result."""

import json

import pytest

from bench import chart, run
from bench.harness import machine, report
from bench.harness.contest import EXCESS, RATIO, table

PROGRAMS = ["fastclust", "fastclust, effort=0.25", "faiss", "superkmeans"]


def results(folder, scale=1, name="embeddings", stopped=""):
    contests = [
        {
            program: {"case": case, "program": program, RATIO: step**i, EXCESS: (step - 1) * i}
            for i, program in enumerate(PROGRAMS)
        }
        for case, step in [("won", 2), ("lost", 0.5)]
    ]
    section = report.Section(name, 1.0, [table("Fits", contests)._replace(chart=None)], stopped)
    machine.start_threads()
    report.save(section, machine.describe(), run.parse([f"--out={folder}", f"--scale={scale}"]))
    return folder / f"{name}.json"


@pytest.mark.parametrize("scale", [1, 0.02])
def test_wins_and_losses_are_drawn_and_a_trial_is_marked(tmp_path, scale):
    figure = chart.draw(json.loads(results(tmp_path, scale).read_text()))
    time, cost = ({line.get_label(): [*line.get_xdata()] for line in a.lines} for a in figure.axes)
    assert (time["faiss"], cost["faiss"]) == ([4, 0.25], [2, -1])
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["won", "lost"]
    assert ("TRIAL" in figure.get_supxlabel()) == (scale != 1)


@pytest.mark.parametrize("fault", [{"name": "lloyd"}, {"stopped": "absent: faiss"}])
def test_other_or_unfinished_results_are_refused(tmp_path, capsys, fault):
    with pytest.raises(SystemExit):
        chart.main([str(results(tmp_path, **fault)), str(tmp_path / "chart.png")])
    assert next(iter(fault.values())) in capsys.readouterr().err
    assert not (tmp_path / "chart.png").exists()
