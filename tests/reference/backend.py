"""A whole back end in plain NumPy. It runs no kernel and remembers nothing between questions."""

import numpy as np

from fastclust.backends import Assignment, Backend, Sampler
from fastclust.backends.protocol import STRATA, Drawn, Members, Step
from fastclust_kernels.layout import COST, COUNT, HEAD, PULL, RESTING, WEIGHT
from reference import naive


class PlainAssignment(Assignment):
    def __init__(self, block, centers, power):
        self.block, self.centers, self.power = block, centers, power
        table = naive.distances(block.X, centers)
        self.label, self.distance = table.argmin(axis=1).astype(np.int32), table.min(axis=1)

    def nearest(self):
        return self.label

    def distances(self, step=1):
        return self.distance[::step]

    def in_band(self, band):
        rows = np.flatnonzero((band[0] <= self.distance) & (self.distance <= band[1]))
        above = self.block.row_weights[self.distance > band[1]].sum()
        return Members(rows, self.distance[rows], float(above))

    def labels(self, cut):
        return np.where(cut.counted_from(self.block.start).keeps(self.distance), self.label, -1)

    def sums(self, cut):
        cut = cut.counted_from(self.block.start)
        weights = cut.kept_weights(self.distance, self.block.row_weights)
        sums = np.zeros((len(self.centers), HEAD + self.block.X.shape[1]))
        for j, center in enumerate(self.centers):
            rows = (self.label == j) & (weights > 0)
            weight, distance = weights[rows], self.distance[rows]
            pull = weight if self.power == 2 else weight / np.where(distance > 0, distance, np.inf)
            sums[j, [WEIGHT, COUNT, PULL]] = weight.sum(), rows.sum(), pull.sum()
            sums[j, [COST, RESTING]] = weight @ distance**self.power, weight[pull == 0].sum()
            sums[j, HEAD:] = pull @ (self.block.X[rows] - center)
        return sums

    def draw(self, cut, importance):
        labels, weights = self.labels(cut.without_boundary()), self.block.row_weights
        costs = np.where(labels < 0, 0.0, self.distance**self.power)
        chances = np.minimum(1, weights * (importance.rates[labels] + importance.per_cost * costs))
        uniforms = np.random.default_rng(importance.seed).random(self.block.start + self.block.n)
        rows = np.flatnonzero(uniforms[self.block.start :] < chances)
        strata = (self.distance.view(np.int64) >> 52) * 2 + (labels < 0)
        totals = np.bincount(strata, weights, STRATA)
        return Drawn(rows, chances[rows], labels[rows], strata[rows], totals)


class PlainSampler(Sampler):
    def __init__(self, block, m, power, distances, cap):
        self.block, self.m, self.power, self.distance = block, m, power, distances
        self.cap = self.threshold() if cap is None else cap

    def threshold(self):
        kept = naive.kept_weights(self.distance, self.m, self.block.row_weights)
        return self.distance[kept > 0].max() if self.m else np.inf

    def draw(self, count, rng, capped=True):
        costs = np.minimum(self.distance, self.cap if capped else np.inf) ** self.power
        ends = np.cumsum(self.block.row_weights * costs)
        rows = np.searchsorted(ends, rng.random(count) * ends[-1], "right")
        return rows if ends[-1] > 0 else rows[:0]

    def gains(self, candidates):
        now = np.minimum(self.distance, self.cap)[:, None] ** self.power
        saved = now - naive.distances(self.block.X, candidates) ** self.power
        return self.block.row_weights @ saved.clip(0)

    def add_best(self, candidates):
        best = int(self.gains(candidates).argmax())
        to_best = naive.distances(self.block.X, candidates[[best]])[:, 0]
        np.minimum(self.distance, to_best, out=self.distance)
        self.cap = self.threshold()
        return best


class Plain(Backend):
    def assign(self, block, centers, power):
        return PlainAssignment(block, centers, power)

    def two_nearest(self, block, centers):
        table = np.column_stack([naive.distances(block.X, centers), np.full(block.n, np.inf)])
        first, second = np.sort(table, axis=1)[:, :2].T.copy()
        return table.argmin(axis=1).astype(np.int32), first, second

    def step(self, sums, centers, power):
        weight, cost, pull = sums[:, WEIGHT], sums[:, COST], sums[:, PULL]
        steps = sums[:, HEAD:] / np.where(pull > 0, pull, np.inf)[:, None]
        d = centers.shape[1]
        for j in np.flatnonzero(steps.any(axis=1)) if power == 1 else ():
            steps[j] *= max(0, 1 - sums[j, RESTING] / np.linalg.norm(sums[j, HEAD:]))
            if sums[j, COUNT] > 8:  # the longer step that a cloud of rows allows
                steps[j] *= 1 + 0.9 * min(1, weight[j] ** 2 / (pull[j] * cost[j])) / max(1, d - 1)
        shifts, spread = (steps**2).sum(axis=1), (cost.sum() / weight.sum()) ** (2 / power)
        length = d * shifts.sum() / spread if shifts.any() else 0.0
        return Step(centers + steps, pull @ shifts * power / 2, length)

    def sampler(self, block, m, power, centers):
        return self.sampler_at(block, m, power, self.two_nearest(block, centers)[1])

    def sampler_at(self, block, m, power, distances, cap=None):
        return PlainSampler(block, m, power, distances, cap)
