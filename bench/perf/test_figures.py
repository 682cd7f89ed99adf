"""Counts, costs and allocations against those recorded."""

import math

import pytest

from bench.perf.figures import FITS, Figure, baseline, measure

MARGINS = {
    # Bounds come from the screen, in float32 or int16 by processor. The two differ by about 0.1%.
    "distances": 0.02,
    # A near tie in a rule for stopping can add a step.
    "passes": 0.05,
    "launches": 0.05,
    # Shares are cut at whole tiles, whose size follows the vector width.
    "serial share": 0.10,
    # Labels are exact. Sums differ in their last digits where there is no fused multiply-add,
    # which could tip a near tie.
    "cost": 1e-4,
    # Tiles grow with the vector width, and temporaries differ between NumPy's versions.
    "bytes": 0.10,
}
# Float32 gains choose among candidates, and another width adds them in another order. At worst
# that acts as other seeds would: allow three standard errors of the difference of two means.
STANDARD_ERRORS = 3 * math.sqrt(2)
WAY_OUT = "If this is intended, run `make perf-baseline`."


def _check(name, kind):
    recorded, now = Figure(**baseline()["figures"][name][kind]), measure(name)[kind].value
    limit = recorded.value * (1 + MARGINS[kind]) + STANDARD_ERRORS * recorded.error
    assert now <= limit, (
        f"{kind} of {name} rose from {recorded.value:.7g} to {now:.7g}, past {limit:.7g}. {WAY_OUT}"
    )
    return now / recorded.value


@pytest.mark.parametrize("name", FITS)
def test_distances(name):
    share = _check(name, "distances")
    assert share > 0.5, f"Only {share:.0%} as many: is some work no longer counted? {WAY_OUT}"


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("kind", ["passes", "launches"])
def test_count(name, kind):
    assert _check(name, kind) > 0.5, f"Is some work no longer counted? {WAY_OUT}"


@pytest.mark.parametrize("name", FITS)
def test_serial_share(name):
    _check(name, "serial share")


@pytest.mark.parametrize("name", FITS)
def test_cost(name):
    _check(name, "cost")


@pytest.mark.parametrize("name", FITS)
def test_peak_allocation(name):
    _check(name, "bytes")
