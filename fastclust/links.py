"""Must-link and cannot-link pairs, checked and reduced to a graph on groups of rows."""

import itertools
import traceback
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from fastclust.support import parameters
from fastclust_kernels.arrays import I64

_NAMED = 12  # pairs that a message spells out


class ImpossibleConstraintsError(ValueError):
    """No clustering satisfies the constraints."""


class BudgetExhaustedError(ValueError):
    """The search ended before it found a clustering, or a proof that there is none."""


class Pairs:
    """Pairs of rows that are indexed like the rows, and so follow them into a fold or a sample.

    ``pairs[rows]`` holds the pairs with both ends among ``rows``, renumbered for ``X[rows]``.
    scikit-learn's cross-validation and ``train_test_split`` do that by themselves.

    Parameters
    ----------
    pairs : array-like of shape (n_pairs, 2)
        Row positions, counted from 0.
    n_samples : int
        The number of rows in ``X``.

    Examples
    --------
    >>> Pairs([(0, 1), (2, 4)], n_samples=5)[[2, 3, 4]].positions
    array([[0, 2]])
    """

    def __init__(self, pairs: Any, n_samples: int) -> None:
        self.shape = (parameters.whole("n_samples", n_samples, 0),)
        self.positions = _as_pairs("pairs", pairs, n_samples)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "Pairs":
        rows = np.arange(len(self))[key]
        if rows.ndim != 1:
            raise TypeError("Pairs takes a slice, a mask or a list of rows. See its positions.")
        renumbered = np.full(len(self), -1)
        renumbered[rows] = np.arange(len(rows))
        pairs = renumbered[self.positions]
        return Pairs(pairs[(pairs >= 0).all(axis=1)], len(rows))


class Links(NamedTuple):
    """Must-links join rows into groups, and cannot-links are the edges between groups."""

    rows: I64
    """The rows that appear in any pair, in order."""
    groups: I64
    """The group of each of those rows."""
    pairs: I64
    """(edges, 2): for each edge, a cannot-link pair of rows that it stands for."""
    starts: I64
    others: I64
    """The neighbours of group ``g`` are ``others[starts[g]:starts[g + 1]]``."""
    edges: I64
    """The edge that leads to each of ``others``."""
    heads: I64
    """The first row of each group."""

    @property
    def n_groups(self) -> int:
        return len(self.starts) - 1


def name_pairs(pairs: Any) -> str:
    """Spell out the first few pairs, for a message."""
    rest = f" and {len(pairs) - _NAMED:,} more" if len(pairs) > _NAMED else ""
    return ", ".join(f"({a}, {b})" for a, b in pairs[:_NAMED]) + rest


def _comes_from_cross_validation(value: Any) -> bool:
    """Whether scikit-learn's model selection is handing on ``value`` as a parameter of ``fit``.

    It gives a fold its rows and the caller's pairs as they are, and says nothing of the split.
    Only the call stack tells that from a direct call.
    """
    return any(
        value is parameter
        for frame, _ in traceback.walk_stack(None)
        if str(frame.f_globals.get("__name__")).startswith("sklearn.model_selection.")
        for local in frame.f_locals.values()
        if isinstance(local, dict)
        for parameter in local.values()
    )


def _as_pairs(name: str, value: Any, n: int) -> I64:
    if isinstance(value, Pairs):
        if len(value) != n:
            raise ValueError(f"{name} was made for {len(value):,} rows, but X has {n:,}.")
        return value.positions
    wanted = f"{name} must hold pairs of row numbers, such as [(0, 5), (2, 3)]"
    try:
        pairs = np.asarray(
            [] if value is None else value if hasattr(value, "__array__") else list(value)
        )
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}.") from None
    if pairs.shape in ((0,), (0, 2)):
        return np.empty((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"{wanted}, but it has shape {pairs.shape}.")
    if pairs.dtype.kind not in "iu":
        raise TypeError(f"{wanted}, but it holds {pairs.dtype}, not integers.")
    if _comes_from_cross_validation(value):
        raise ValueError(
            f"{name} holds row positions, which would name other rows in each fold. "
            f"Pass {name}=fastclust.links.Pairs(pairs, len(X)), which is split with the rows."
        )
    outside = ((pairs < 0) | (pairs >= n)).any(axis=1)
    if outside.any():
        raise ValueError(
            f"{name} has the pair {name_pairs(pairs[outside][:1])}, "
            f"but the rows of X are numbered 0 to {n - 1}."
        )
    return pairs.astype(np.int64)


def _contradiction(rows: I64, must: I64, joined: Any, a: int, b: int) -> ImpossibleConstraintsError:
    """Name the shortest chain of must-links between two rows, given as positions in ``rows``."""
    _, before = breadth_first_order(joined, b, directed=False)
    path = [a]
    while path[-1] != b:
        path.append(before[path[-1]])
    given = set(map(tuple, must.tolist()))
    chain = [p if p in given else p[::-1] for p in itertools.pairwise(rows[path].tolist())]
    reason = f"that must_link joins through {name_pairs(chain)}" if chain else "that are the same"
    return ImpossibleConstraintsError(
        f"The constraints are impossible: cannot_link ({rows[a]}, {rows[b]}) "
        f"parts two rows {reason}."
    )


def as_links(must_link: Any, cannot_link: Any, n: int) -> Links:
    """Check the pairs and close the must-links transitively."""
    must, cannot = _as_pairs("must_link", must_link, n), _as_pairs("cannot_link", cannot_link, n)
    must = must[must[:, 0] != must[:, 1]]
    rows, positions = np.unique(np.vstack([must, cannot]), return_inverse=True)
    together, apart = np.split(positions.reshape(-1, 2), [len(must)])
    joined = coo_array((np.ones(len(must)), tuple(together.T)), (len(rows), len(rows))).tocsr()
    count, groups = connected_components(joined, directed=False)
    groups = groups.astype(np.int64)
    low, high = np.sort(groups[apart], axis=1).T
    if (low == high).any():
        raise _contradiction(rows, must, joined, *apart[(low == high).argmax()])
    _, distinct = np.unique(low * count + high, return_index=True)
    sources = np.append(low[distinct], high[distinct])
    order = np.argsort(sources, kind="stable")
    starts = np.searchsorted(sources[order], np.arange(count + 1))
    others = np.append(high[distinct], low[distinct])[order]
    edges, heads = order % max(1, len(distinct)), rows[np.unique(groups, return_index=True)[1]]
    return Links(rows, groups, cannot[distinct], starts, others, edges, heads)
