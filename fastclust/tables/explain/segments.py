"""Saying what each cluster is: its medians, ranges and shares, a sentence, and typical rows."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastclust.support.workers import by_columns
from fastclust.tables.explain.described import as_described
from fastclust.tables.explain.result import Result
from fastclust.tables.explain.sample import Sample, quantiles, usual_values
from fastclust.tables.explain.wording import as_value, figure, shortened, span
from fastclust.tables.prepare.encoding import (
    CATEGORY,
    DATE,
    LATITUDE,
    LONGITUDE,
    NUMBER,
    SCALARS,
    Column,
)
from fastclust.tables.prepare.places import near
from fastclust_kernels.arrays import F64, I64

OTHER, MISSING = "(other)", "(missing)"
_SHOWN_LEVELS, _TYPICAL_ROWS = 50, 3
_SOME, _FAR = 0.4, 0.8
"""Contrasts worth a word. For a number, they mean that a row of the cluster is above one of the
rest 70% and 90% of the time; for a level, its share inside minus its share outside."""
_NARROW = 0.6
"""A cluster's usual range is worth a word if it holds at most this share of all rows."""
_NUMBERS_SAID, _LEVELS_SAID, _BANDS_SAID = 3, 2, 2
_WAYS = {
    NUMBER: ("above", "below"),
    DATE: ("later than", "earlier than"),
    LATITUDE: ("north of", "south of"),
    LONGITUDE: ("east of", "west of"),
}


class Trait(NamedTuple):
    """How each cluster differs from the other rows in one column."""

    name: str
    contrasts: F64
    """From -1 to 1, for each cluster."""
    overall: dict[str, Any]
    clusters: list[dict[str, Any]]
    levels: list[str] | None = None
    """For a category, the level that sets each cluster apart."""
    coverage: F64 | None = None
    """For a number, the share of all rows that lie in each cluster's usual range."""
    kind: str = CATEGORY


def _rest(sample: Sample) -> F64:
    """Return the share of the kept rows that lie outside each cluster."""
    return np.asarray(1 - sample.sizes / max(sample.sizes.sum(), 1))


def _number(
    name: str, column: Column, cells: F64, usual: F64, overall: F64, sample: Sample
) -> Trait:
    ends = usual
    if column.kind == LONGITUDE:  # east and west are told from the middle of all rows
        cells, ends = near(cells, overall[1]), usual - usual[1] + near(usual[1], overall[1])
    k, seen = len(sample.sizes), ~np.isnan(cells) & (sample.labels >= 0)
    order = np.flatnonzero(seen)
    order = order[np.argsort(cells[order])]
    cells, labels, is_fair = cells[order], sample.labels[order], sample.is_fair[order]
    # Twice each cell's rank: the fair cells below it, plus those that are not above it.
    rising, before = cells[is_fair], np.append(0, np.cumsum(is_fair))
    edges = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1], True])[: len(cells) + 1]
    ranks = np.repeat(before[edges[:-1]] + before[edges[1:]], np.diff(edges))
    centred = np.bincount(labels, ranks / max(len(rising), 1) - 1, k)
    mean = centred / np.maximum(np.bincount(labels, minlength=k), 1)

    def entry(three: list[float]) -> dict[str, Any]:
        return {
            key: as_value(x, column)
            for key, x in zip(("low", "median", "high"), three, strict=True)
        }

    # A cluster's rank among all rows includes its own, which pull it to the middle.
    contrasts = np.clip(mean / np.maximum(_rest(sample), 1e-9), -1, 1) * (_rest(sample) > 0)
    inside = rising.searchsorted(ends[-1], "right") - rising.searchsorted(ends[0])
    coverage = np.where(np.isnan(usual[0]), 1.0, inside / max(len(rising), 1))
    entries = entry(overall.tolist()), list(map(entry, usual.T.tolist()))
    return Trait(name, contrasts, *entries, coverage=coverage, kind=column.kind)


def _category(name: str, levels: Sequence[str], codes: F64, sample: Sample) -> Trait:
    names = [*levels[:_SHOWN_LEVELS], OTHER, MISSING]
    codes = np.nan_to_num(codes.clip(max=len(names) - 2), nan=len(names) - 1).astype(np.int64)
    k, kept = len(sample.sizes), sample.labels >= 0
    counts = np.bincount(sample.labels[kept] * len(names) + codes[kept], minlength=k * len(names))
    shares = counts.reshape(k, -1) / np.maximum(counts.reshape(k, -1).sum(axis=1)[:, None], 1)
    overall = (1 - _rest(sample)) @ shares
    contrasts = (shares - overall) / np.maximum(_rest(sample), 1e-9)[:, None]

    def entry(row: F64) -> dict[str, Any]:
        return {names[i]: float(row[i]) for i in np.argsort(-row, kind="stable") if row[i]}

    telling = [names[i] for i in contrasts.argmax(axis=1)]
    return Trait(name, contrasts.max(axis=1), entry(overall), list(map(entry, shares)), telling)


def find_traits(result: Result, described: dict[str, pa.Array]) -> list[Trait]:
    """Describe the columns used, except vectors, and the sample's ``described`` cells."""
    sample, scan, encoding = result.sample, result.scan, result.model.encoding
    usual, kept = sample.usual(encoding), sample.is_fair & (sample.labels >= 0)
    overall = usual_values(sample.values[kept], encoding.longitudes())

    def trait(v: int, cells: F64) -> Trait | None:
        c = encoding.value_owners[v]
        name, column = result.model.columns[c], encoding.columns[c]
        if column.kind == CATEGORY:
            return _category(name, scan.levels[result.positions[c]].names, cells, sample)
        if column.kind in SCALARS:
            return _number(name, column, cells, usual[..., v], overall[:, v], sample)
        return None

    parts = by_columns(
        lambda part, columns: list(map(trait, itertools.count(part.start), columns)), sample.values
    )
    traits = list(filter(None, itertools.chain(*parts)))
    for name, written in described.items():
        if not (found := as_described(scan, name, written)):
            continue
        column, cells = found
        if column.kind == CATEGORY:
            traits.append(_category(name, column.levels, cells, sample))
        else:
            own = np.hstack([quantiles(cells[rows, None]) for rows in sample.members()])
            traits.append(
                _number(name, column, cells, own, quantiles(cells[kept, None])[:, 0], sample)
            )
    return traits


def _phrase(trait: Trait, j: int) -> str:
    entry, contrast = trait.clusters[j], trait.contrasts[j]
    if trait.levels:
        level = trait.levels[j]
        return f"{trait.name} {entry[level]:.0%} {shortened(level, 60)}"
    ways = _WAYS[trait.kind]
    median = figure(entry["median"], entry["low"], entry["high"])
    far = "far " if abs(contrast) >= _FAR else ""
    return f"{trait.name} {far}{ways[bool(contrast < 0)]} the rest ({median})"


def sentences(traits: list[Trait], sizes: I64) -> list[str]:
    """Say what sets each cluster apart, the strongest contrasts first. Brackets hold medians."""
    strengths, said = np.abs([trait.contrasts for trait in traits]).reshape(-1, len(sizes)), []
    is_category = np.array([trait.levels is not None for trait in traits], np.bool_)
    for j, size in enumerate(sizes):
        order = np.argsort(-strengths[:, j].round(6), kind="stable")
        order = order[strengths[order, j] >= _SOME]
        numbers, levels = order[~is_category[order]], order[is_category[order]]
        chosen = [traits[t] for t in (*numbers[:_NUMBERS_SAID], *levels[:_LEVELS_SAID])]
        phrases = [_phrase(t, j) for t in chosen]
        # A cluster between the others is neither above nor below them, but has a narrow range.
        bands = sorted(
            (t.coverage[j], i)
            for i, t in enumerate(traits)
            if t.coverage is not None and t.coverage[j] <= _NARROW and i not in numbers
        )
        room = min(_BANDS_SAID, max(0, _NUMBERS_SAID - len(numbers)))
        phrases[len(numbers) : len(numbers)] = [
            f"{t.name} mostly {span(t.clusters[j]['low'], t.clusters[j]['high'])}"
            for t in (traits[i] for _, i in bands[:room])
        ]
        plain = "no single column sets it apart" if size else "no rows"
        said.append("; ".join(phrases) or plain)
    return said


def typical_rows(result: Result) -> list[I64]:
    """Return the indices of the rows that fit each cluster best, complete ones first."""
    sample = result.sample
    distances, gaps = result.distances[sample.indices], np.isnan(sample.values).sum(axis=1)
    return [
        sample.indices[rows[np.lexsort((distances[rows], gaps[rows]))[:_TYPICAL_ROWS]]]
        for rows in sample.members()
    ]
