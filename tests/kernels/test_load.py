"""Launches leave alone the cores that other processes use, and short ones stay serial."""

from types import SimpleNamespace

import numba
import pytest

from fastclust.support import work
from fastclust_kernels.runtime import load, threads


@pytest.mark.parametrize(
    ("cores", "unused", "own", "free"),
    [
        (2, 1.0, 1.0, 2),  # idle, beside our one thread
        (2, 0.0, 1.9, 2),  # a little noise
        (2, 0.0, 1.0, 1),  # a busy process beside our one thread
        (2, 0.0, 1.5, 1),  # or sharing a core with our second
        (16, 2.0, 11.0, 13),
        (4, 0.0, 0.2, 1),
    ],
)
def test_free_cores_are_those_that_were_idle_or_ours(cores, unused, own, free):
    before = load.Reading(10.0, cores, 500.0, 3.0)
    assert load.free_between(before, load.Reading(11.0, cores, 500 + unused, 3 + own)) == free


def test_a_system_that_counts_nothing_leaves_all_cores():
    assert load.free_between(load.Reading(0, 8, 0, 0), load.Reading(1, 8, 0, 0.1)) == 8


def test_the_load_is_read_again_only_after_its_window(monkeypatch):
    clock, readings = [0.0], []

    def read():
        readings.append(clock[0])
        return load.Reading(clock[0], 4, 1.0, clock[0])

    monkeypatch.setattr(load, "read", read)
    monkeypatch.setattr(load, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    watched, found = load.Load(), []
    for clock[0] in (0.1, 0.3, 0.4):
        found.append(watched.free_cores())
    assert (found, readings) == ([4, 1, 1], [0.0, 0.3])


@pytest.mark.skipif(threads.threads() < 2, reason="needs two cores")
def test_a_launch_takes_the_free_cores_and_restores_numbas_count(monkeypatch):
    before = numba.get_num_threads()
    assert not threads.is_serial()
    monkeypatch.setattr(threads._Process, "load", SimpleNamespace(free_cores=lambda: 1))
    assert threads.is_serial()
    assert (threads.shares(), threads.launch(numba.get_num_threads, ())) == (1, 1)
    assert threads.threads() == numba.get_num_threads() == before


@pytest.mark.skipif(threads.threads() < 2, reason="needs two cores")
@pytest.mark.parametrize(("seconds", "is_serial"), [(1e-6, False), (5e-5, True)])
def test_a_short_step_is_shared_only_where_launches_are_cheap(seconds, is_serial, monkeypatch):
    monkeypatch.setattr(work, "launch_seconds", lambda: seconds)
    with work.sparing_threads(1e7):
        assert threads.is_serial() is is_serial
        with work.sparing_threads(1e10):
            assert not threads.is_serial()


def test_a_launch_that_was_held_up_is_timed_again(monkeypatch):
    clock, readings = [0.0], iter([8e-3, 5e-6])
    monkeypatch.setattr(work, "_Launch", SimpleNamespace(expires=0.0))
    monkeypatch.setattr(work, "_time_launch", lambda: next(readings))
    monkeypatch.setattr(work, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    found = []
    for clock[0] in (0.0, 0.1, 1.0, 1e6):
        found.append(work.launch_seconds())
    assert found == [8e-3, 8e-3, 5e-6, 5e-6]
