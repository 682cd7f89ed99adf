"""One pass that puts every row in its cheapest bin at given prices, and bounds every move.

Rows are taken bin by bin. So a tile's rows share their bin, and the screen's lower bounds reduce
lane by lane to a bound for each pair of bins.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.screen import (
    TRUSTED,
    UNDERFLOW,
    Panel,
    aligned,
    make_panel,
    norms_at,
    screen,
    tile_size,
)
from fastclust_kernels.runtime.jit import allocating_routine, kernel, routine, serial_kernel
from fastclust_kernels.simd.rows import fetch_ahead
from fastclust_kernels.simd.vector import (
    TILE,
    add,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    spread,
    store,
    subtract,
    where_less,
    widen,
)
from fastclust_kernels.transport.network import cost_in

_ROUNDING = 2.0**-21  # covers the few float32 operations that follow the screen
_TIE = 2.0**-48  # a row does not move for a saving that may be the rounding of a price
_LARGEST = 1e37  # float32 holds sums of a few such values
# Margins are sorted only by their exponent and two more bits, over 32 powers of two.
# Finer grades would take longer to sort, and let a search through them stop a little sooner.
_GRADE_SHIFT, _GRADES = 50, 128


@routine
def _bound_costs(panel: Panel, k: int, bins: int, own: int, tolls: F32, tile: F32) -> None:
    """Turn a screened tile's scores into lower bounds on scaled costs.

    Its norms are replaced by the least of bound plus toll, over all bins but ``own``.
    """
    at = norms_at(panel)
    norms, zero, trusted = load(tile, at), splat(0.0), splat(TRUSTED)
    base = multiply_add(norms, splat(1.0 - panel.error - _ROUNDING), splat(-UNDERFLOW))
    base, best = where_less(norms, trusted, base, splat(-np.inf)), splat(np.inf)
    shrink = splat(1.0 - _ROUNDING)
    for b in range(bins):
        strip = at + (b + 1) * TILE
        bound = minimum(maximum(add(load(tile, strip), base), zero), trusted) if b < k else zero
        store(tile, strip, bound)
        if b != own:
            best = minimum(multiply_add(bound, shrink, spread(tolls, b)), best)
    store(tile, at, best)


@routine
def _decide(
    X: Floats, i: int, centers: F64, prices: F64, own: int, bounds: F32, unscale: float
) -> int:
    """Row ``i``'s cheapest bin, from exact costs where ``bounds[b * TILE]`` leave a doubt."""
    label, best = own, cost_in(X, i, centers, own)
    for b in range(len(prices)):
        toll = prices[b] - prices[label]
        if b != own and widen(bounds, b * TILE) * unscale * unscale + toll < best:
            cost = cost_in(X, i, centers, b)
            if cost + toll < best - _TIE * (best + abs(prices[b]) + abs(prices[label])):
                label, best = b, cost
    return label


@allocating_routine
def _scan_bins(
    X: Floats,
    centers: F64,
    prices: F64,
    starts: I64,
    members: I32,
    first: int,
    stop: int,
    step: int,
    labels: I32,
    costs: F64,
    margins: F64,
    least: F64,
) -> None:
    panel, bins = make_panel(X, centers), len(prices)
    tile, extras, owns = aligned(tile_size(panel) + TILE), aligned(bins * TILE), aligned(TILE)
    rows: I64 = np.empty(2 * TILE, np.int64)
    tolls: F32 = np.empty(bins, np.float32)
    at, scale, unscale = norms_at(panel), panel.scale, 1.0 / panel.scale
    for a in range(first, stop, step):
        end = starts[a + 1]
        for b in range(bins):
            toll = (prices[b] - prices[a]) * scale * scale
            tolls[b] = min(toll - _ROUNDING * abs(toll), _LARGEST) if toll > -_LARGEST else -np.inf
            store(extras, b * TILE, splat(np.inf))
        for start in range(starts[a], end, TILE):
            for lane in range(2 * TILE):
                rows[lane] = members[min(start + lane, end - 1)]
            screen(X, rows, signed(0), panel, tile)
            fetch_ahead(X, rows, signed(TILE), signed(2 * TILE))
            _bound_costs(panel, len(centers), bins, a, tolls, tile)
            store(owns, 0, splat(-np.inf))  # which keeps a lane out of the bounds on moves
            for lane in range(min(TILE, end - start)):
                i = rows[lane]
                cost = cost_in(X, i, centers, a)
                margin = widen(tile, at + lane) * unscale * unscale - cost
                if not margin > 0.0:
                    margin = 0.0
                    labels[i] = _decide(X, i, centers, prices, a, tile[at + TILE + lane :], unscale)
                    if labels[i] != a:
                        continue
                costs[i], margins[i] = cost, margin
                owns[lane] = cost * scale * scale * (1.0 + _ROUNDING) + UNDERFLOW
            own = load(owns, 0)
            for b in range(bins):
                extra = subtract(load(tile, at + (b + 1) * TILE), own)
                # Without the added 0, LLVM makes this a masked store, which is slow on AMD.
                so_far = add(load(extras, b * TILE), splat(0.0))
                store(extras, b * TILE, minimum(extra, so_far))
        for b in range(bins):
            bound = np.float64(smallest(load(extras, b * TILE)))
            bound *= 1.0 - _ROUNDING if bound > 0.0 else 1.0 + _ROUNDING
            # No row is cheaper elsewhere, so the difference of the prices is a bound too.
            least[a, b] = min(least[a, b], max(bound * unscale * unscale, prices[a] - prices[b]))


@kernel
def scan(
    X: Reads[Floats, "n, d"],
    centers: Reads[F64, "k, d"],
    prices: Reads[F64, "bins"],
    starts: Reads[I64, "bins + 1"],
    members: Reads[I32, "count"],
    first: int,
    stop: int,
    shares: int,
    labels: Writes[I32, "n"],
    costs: Writes[F64, "n"],
    margins: Writes[F64, "n"],
    least: Writes[F64, "bins, bins"],
) -> None:
    """Look at the members of bins ``first`` to ``stop``, as ``group`` lists them.

    A row that is cheaper elsewhere only gets its new label, and must be scanned again there.
    One that stays gets its cost and margin, and lowers ``least`` to bound its moves.
    """
    for share in prange(shares):
        _scan_bins(
            X, centers, prices, starts, members, first + signed(share), stop, shares,
            labels, costs, margins, least,
        )  # fmt: skip


@serial_kernel
def rank(
    labels: Reads[I32, "n"],
    margins: Reads[I64, "n"],
    starts: Writes[I64, "bins + 1"],
    order: Writes[I32, "n"],
    floors: Writes[I64, "n"],
) -> None:
    """Sort rows by label and then by margin, rounded down to ``floors``. Both are float64 bits."""
    bins = len(starts) - 1
    lowest, places = np.zeros(bins, np.int64), np.zeros(bins * _GRADES + 1, np.int64)
    for i in range(len(labels)):
        lowest[labels[i]] = max(lowest[labels[i]], (margins[i] >> _GRADE_SHIFT) - _GRADES + 1)
    for i in range(len(labels)):
        grade = max(0, (margins[i] >> _GRADE_SHIFT) - lowest[labels[i]])
        places[labels[i] * _GRADES + grade + 1] += 1
    for key in range(bins * _GRADES):
        places[key + 1] += places[key]
        floor = (lowest[key // _GRADES] + key % _GRADES) << _GRADE_SHIFT if key % _GRADES else 0
        for at in range(places[key], places[key + 1]):
            floors[at] = floor
    for a in range(bins + 1):
        starts[a] = places[a * _GRADES]
    for i in range(len(labels)):
        key = labels[i] * _GRADES + max(0, (margins[i] >> _GRADE_SHIFT) - lowest[labels[i]])
        order[places[key]] = i
        places[key] += 1
