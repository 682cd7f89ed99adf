"""The working tree against the pinned commit, in turns."""

import functools

import numpy as np
import pytest

from bench import datasets

# Wide, because neighbours on a shared machine slow even CPU time, through caches and clocks.
SLOWEST = 1.5
ROUNDS, ATTEMPTS = 5, 3
# None has enough centres for group bounds, which the pinned commit would have to compile too.
CASES = {
    "pruned": (functools.partial(datasets.overlapping, 300_000, 2, 100), 100, 0),
    "trimmed": (functools.partial(datasets.overlapping, 200_000, 16, 12), 12, 0.01),
    "scanned": (functools.partial(datasets.gaussian, 30_000, 64, np.float64), 128, 0),
}


@pytest.mark.parametrize("name", CASES)
def test_time(name, timers, benchmark, tmp_path, request):
    rows, k, n_outliers = CASES[name]
    np.save(tmp_path / "rows.npy", rows())
    before, now = [], []

    def turn(timer, times):
        times.append(timer.seconds(tmp_path / "rows.npy", k, n_outliers))

    def ratio():
        return min(now[-ROUNDS:]) / min(before[-ROUNDS:])

    pinned = functools.partial(turn, timers[0], before)
    current = functools.partial(turn, timers[1], now)
    benchmark.pedantic(current, setup=pinned, rounds=ROUNDS, warmup_rounds=1)
    ratios = [ratio()]
    while ratios[-1] > SLOWEST and len(ratios) < ATTEMPTS:
        for _ in range(ROUNDS):
            pinned()
            current()
        ratios.append(ratio())
    shown = ", ".join(f"{value:.2f}" for value in ratios)
    request.node.user_properties.append(("time over the pinned commit's", shown))
    assert ratios[-1] <= SLOWEST, f"Took {shown} times as long as the pinned commit."
