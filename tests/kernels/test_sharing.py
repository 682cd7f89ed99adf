"""Small kernels that share out work, against plain NumPy, for any number of threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclust.backends import Cut
from fastclust.data.memory import take_rows
from fastclust.solvers.discrete.choice import Choice
from fastclust.solvers.grouping import by_label
from fastclust.support import work
from fastclust_kernels.distance.table import column_costs, row_costs
from fastclust_kernels.local.pairing import lead_groups, pair_off
from fastclust_kernels.prepare.copies import copy_rows
from fastclust_kernels.runtime.threads import divided_into
from reference import naive

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from(["close", "wild", "tied"]), st.floats(0, 0.999))
def test_selection_at_any_spread_of_values(seed, kind, share):
    rng = np.random.default_rng(seed)
    values = {
        "close": 1 + rng.integers(500, size=700) * 2.0**-52,
        "wild": np.append(10.0 ** rng.uniform(-320, 308, 697), [0.0, -0.0, np.inf]),
        "tied": rng.integers(3, size=700).astype(float),
    }[kind]
    weights = rng.integers(4, size=700) / 4
    m = np.floor(8 * share * weights.sum()) / 8
    found = Cut.last_kept(values, weights, m).kept_weights(values, weights)
    np.testing.assert_array_equal(found, naive.kept_weights(values, m, weights))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_are_copied_as_by_indexing(dtype):
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(900, 70)).astype(dtype), rng.integers(900, size=2000)
    for listed in (rows, rows[::2].astype(np.int32), rows - 900):
        np.testing.assert_array_equal(take_rows(X, listed), X[listed], strict=True)
    with pytest.raises(IndexError):
        take_rows(X, rows + 1)
    target, places = np.zeros_like(X), rng.permutation(900)[:50]
    copy_rows(X, rows[:50], places, target)
    np.testing.assert_array_equal(target[places], X[rows[:50]])
    assert target.any(axis=1).sum() == 50


@given(seeds, st.integers(1, 9))
def test_rows_are_listed_by_label_in_order(seed, threads):
    labels = np.random.default_rng(seed).integers(12, size=50, dtype=np.int32)
    with divided_into(threads):
        starts, order = by_label(labels, 13)
    np.testing.assert_array_equal(order, labels.argsort(kind="stable"))
    np.testing.assert_array_equal(np.diff(starts), np.bincount(labels, minlength=13))


@pytest.mark.parametrize("power", [1, 2])
def test_the_costs_of_a_tables_rows_and_columns(power):
    rng = np.random.default_rng(0)
    table, weights = rng.random((101, 19)), rng.random(101)
    by_row, by_column = np.empty(101), np.zeros((4, 19))
    row_costs(table, power, by_row)
    column_costs(table, weights, power, by_column)
    np.testing.assert_allclose(by_row, (table**power).sum(axis=1))
    np.testing.assert_allclose(by_column.sum(axis=0), weights @ table**power)


@given(seeds)
def test_pairs_gain_and_use_no_cluster_twice(seed):
    rng = np.random.default_rng(seed)
    prices, gains = rng.random(20), 2 * rng.random(25)
    mates, pairs = (np.arange(20) + rng.integers(1, 20, 20)) % 20, np.empty((2, 20), np.int64)
    count = pair_off(
        prices, prices.argsort(), mates, np.zeros(20, bool), gains, (-gains).argsort(), pairs
    )
    removed, added = pairs[:, :count]
    assert removed[0] == prices.argmin() and (gains[added] > prices[removed]).all()
    assert len({*removed, *mates[removed], *added}) == 3 * count
    assert (np.diff(prices[removed]) > 0).all() and (np.diff(gains[added]) < 0).all()


@given(seeds)
def test_leaders_are_the_first_rows_whose_groups_do_not_overlap(seed):
    rng = np.random.default_rng(seed)
    near, savings = rng.integers(60, size=(60, 3), dtype=np.int32), rng.normal(size=(60, 3)).clip(0)
    order, leaders, served, expected = rng.permutation(60)[:40], np.empty(40, np.int64), set(), []
    for row in order:
        if served.isdisjoint(group := {row, *near[row][savings[row] > 0]}):
            expected.append(row)
            served |= group
    assert leaders[: lead_groups(order, near, savings, leaders)].tolist() == expected


@pytest.mark.parametrize("growing", [False, True])
def test_neighbour_lists_from_many_parts_of_a_table(growing, monkeypatch):
    monkeypatch.setattr(work, "_TABLE_VALUES", 300)
    rng = np.random.default_rng(0)
    table = rng.random((100, 20)) * (np.linspace(40, 1, 20) if growing else 1)
    radii = rng.random(100)
    choice = Choice(lambda rows, columns: table[rows][:, columns], np.ones(100), 0.0)
    lists = choice.within(np.arange(20), radii)
    columns, rows = np.nonzero(radii > table.T)
    np.testing.assert_array_equal(np.diff(lists.starts), np.bincount(columns, minlength=20))
    np.testing.assert_array_equal(lists.rows, rows)
    np.testing.assert_array_equal(lists.costs, table[rows, columns])


def test_a_giant_cluster_takes_in_several_light_ones_and_is_split_too():
    prices, gains = np.array([9.0, 1.0, 2.0, 9.0]), np.array([8.0, 0.0, 0.0, 7.0])
    mates, light, pairs = np.array([3, 0, 0, 0]), prices < 3, np.empty((2, 4), np.int64)
    count = pair_off(prices, prices.argsort(), mates, light, gains, (-gains).argsort(), pairs)
    assert pairs[:, :count].tolist() == [[1, 2], [0, 3]]
