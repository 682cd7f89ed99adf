"""The harness must never report a win that it did not measure."""

import importlib
import inspect
import json
import math
import subprocess
import sys
import types

import numpy as np
import pytest

from bench import run
from bench.harness import memory, peers
from bench.harness.blas import choose_best_code
from bench.harness.contest import RATIO, ratios
from bench.harness.machine import ROOT
from bench.harness.report import Table, Target
from bench.harness.timing import race
from bench.perf.test_machine_code import most_in_one_loop, widest_multiply
from bench.sections import SECTIONS, Entry


@pytest.mark.parametrize(
    ("figure", "relation", "caveat", "verdict"),
    [
        (5.0, ">=", "", "met"),
        (4.9, ">=", "", "MISSED"),
        (5.0, "<", "", "MISSED"),
        (9.0, ">=", "absent: faiss", "open (absent: faiss)"),
        (1.0, ">=", "absent: faiss", "MISSED (absent: faiss)"),
        (math.nan, "<=", "", "not measured"),
    ],
)
def test_verdicts(figure, relation, caveat, verdict):
    assert Target("claim", figure, relation, 5, caveat).verdict == verdict


def test_ratios_take_the_best_rival_even_if_it_beats_us():
    times = {"fastclust": 1.0, "scikit-learn a": 4.0, "scikit-learn b": 3.0, "faiss": 2.0}
    rows = {name: {RATIO: ratio} for name, ratio in times.items()}
    assert (ratios([rows]), ratios([rows], "scikit-learn")) == ([2.0], [3.0])
    assert ratios([rows | {"other": {RATIO: 0.5}}]) == [0.5]


def test_a_missing_peer_is_absent(monkeypatch):
    monkeypatch.setattr(peers, "OTHERS", {"ghost": peers.Peer("no_such_module", None)})
    assert peers.absent(full=True) == ["ghost"]
    assert "ghost" not in peers.lloyd_programs(np.eye(2), 1, full=True)


def test_a_race_alternates_until_patience_ends():
    order = []
    programs = {name: lambda name=name: order.append(name) for name in "ab"}
    race(programs, repeats=2, rest=0)
    assert math.isnan(race(programs, repeats=2, rest=0, patience=0)["a"].spread)
    assert "".join(order) == "abab" + "ab"


def test_a_freed_array_counts_in_the_peak():
    assert memory.allocated(lambda: np.ones(10**6).sum()) == pytest.approx(8e6, rel=0.01)


def test_only_full_width_multiplies_in_a_loop_count():
    wide = "\tvfmadd231ps\t%ymm1, %ymm2, %ymm3\n"
    narrow = "\tvfmadd231ps\t%xmm1, %xmm2, %xmm3\n\tvfmadd231ss\t%xmm1, %xmm2, %xmm3\n"
    code = (
        f".LBB0_1:\n{wide * 9}\tjmp\t.LBB0_12\n.LBB0_2:\n{wide * 2}{narrow}\tjne\t.LBB0_2\n{wide}"
    )
    assert (
        most_in_one_loop(code, widest_multiply("float32", "x86_64", {"avx": True, "fma": True}))
        == 2
    )


@pytest.mark.parametrize(
    ("features", "core"),
    [
        ({"avx2": True, "avx512vl": True}, {"OPENBLAS_CORETYPE": "SkylakeX"}),
        ({"avx2": True, "avx512vl": False}, {"OPENBLAS_CORETYPE": "Haswell"}),
        ({"neon": True}, {}),
    ],
)
def test_a_preset_core_type_does_not_hold_the_peers_back(features, core):
    environment = {"OPENBLAS_CORETYPE": "Nehalem", "OPENBLAS_L2_SIZE": "1024", "HOME": "here"}
    choose_best_code(environment, features)
    assert environment == {"HOME": "here", **core}


def test_the_runner_loads_no_blas_before_it_has_chosen_the_code():
    code = "import sys, bench.run; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("name", SECTIONS)
def test_each_section_exists_and_is_documented(name):
    module = importlib.import_module(f"bench.sections.{SECTIONS[name].module}")
    assert list(inspect.signature(getattr(module, name)).parameters) == ["options"]
    assert f"`{name}`" in (ROOT / "docs" / "running-benchmarks.md").read_text(encoding="utf-8")


def test_every_module_of_sections_is_registered():
    modules = {path.stem for path in (ROOT / "bench" / "sections").glob("[!_]*.py")}
    assert modules == {entry.module for entry in SECTIONS.values()}


def test_the_largest_sections_run_only_if_named():
    quick, full = (set(run.parse(flags).only) for flags in ([], ["--full"]))
    assert "lloyd" in quick and "optima" in full - quick and "disk" not in full
    assert run.parse(["--only", "disk", "fit", "--skip", "fit"]).only == ["disk"]


@pytest.fixture
def run_sections(tmp_path, monkeypatch):
    """Run made-up sections, and give the exit status, each one's JSON and the summary."""

    def run_sections(*functions, flags=()):
        named = {function.__name__: function for function in functions}
        monkeypatch.setitem(sys.modules, "bench.sections.made_up", types.SimpleNamespace(**named))
        monkeypatch.setattr(run, "SECTIONS", dict.fromkeys(named, Entry("made_up")))
        status = run.main(run.parse(["--out", str(tmp_path), *flags]))
        records = [json.loads((tmp_path / f"{name}.json").read_text()) for name in named]
        return status, records, (tmp_path / "summary.md").read_text(encoding="utf-8")

    return run_sections


def figures(options):
    yield Table("Figures", [{"count": np.int64(3), "share": 1 / 3, "unknown": np.float32("nan")}])
    yield Target("claim", np.float32(2), ">=", 1)


def test_json_holds_numbers_unrounded(run_sections):
    status, [record], _ = run_sections(figures)
    assert (status, record["stopped"], record["targets"][0]["verdict"]) == (0, None, "met")
    assert record["tables"] == {"Figures": [{"count": 3, "share": 1 / 3, "unknown": None}]}


def test_a_trial_run_meets_no_target(run_sections):
    _, [record], _ = run_sections(figures, flags=["--scale", "0.5"])
    assert record["targets"][0]["verdict"] == "open (at scale 0.5)"


def test_a_section_without_its_peer_keeps_its_figures_and_says_why(run_sections):
    def lonely(options):
        yield from figures(options)
        peers.need("no_such_module")

    status, [record], summary = run_sections(lonely)
    assert (status, list(record["tables"])) == (0, ["Figures"])
    assert "not measured (absent: no_such_module)" in summary


def test_a_broken_section_fails_the_run_but_not_the_next_section(run_sections):
    def broken(options):
        yield Target("claim", 1 / 0, ">=", 1)

    status, (first, second), summary = run_sections(broken, figures)
    assert (status, first["targets"], len(second["targets"])) == (1, [], 1)
    assert "stopped with an error" in summary


@pytest.fixture
def run_on(tmp_path):
    def run_on(path):
        quick = ["--clusters", "3", "--repeats", "1", "--seeds", "1", "--out", str(tmp_path)]
        return run.main(run.parse(["--file", str(path), *quick]))

    return run_on


def test_own_csv_gives_table_json_and_plot(run_on, three_groups, tmp_path):
    lines = ["name,x,y", "gap,1.0,", *(f"row,{x},{y}" for x, y in three_groups)]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    assert run_on(tmp_path / "rows.csv") == 0
    record = json.loads((tmp_path / "file.json").read_text())
    groups = three_groups.reshape(3, 100, 2)
    best = ((groups - groups.mean(axis=1, keepdims=True)) ** 2).sum()
    costs = [row["cost"] for rows in record["tables"].values() for row in rows]
    assert costs == pytest.approx([best] * 5)
    assert "300 rows of 2 float64 columns" in (tmp_path / "file.md").read_text(encoding="utf-8")
    assert (tmp_path / "file.png").read_bytes().startswith(b"\x89PNG")


def test_own_file_with_nan_is_refused(run_on, three_groups, tmp_path):
    three_groups[7, 1] = np.nan
    np.save(tmp_path / "rows.npy", three_groups)
    with pytest.raises(SystemExit, match="NaN at row 7, column 1"):
        run_on(tmp_path / "rows.npy")
