"""Clusters that are not round.

Every generator takes a random generator and returns ``(X, y)``, with ``y == -1`` for noise.
"""

import numpy as np

from bench import datasets


def _stack(groups):
    return np.vstack(groups), np.repeat(np.arange(len(groups)), [len(g) for g in groups])


def _polar(radius, angle):
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def spirals(rng, n=900, arms=3, turns=1.25, noise=0.06):
    """Interleaved Archimedean spirals; ``noise`` is a share of the gap between arms."""
    groups = []
    for arm in range(arms):
        # The square root spreads the rows evenly along the arm.
        along = np.sqrt(rng.uniform(0.25**2, (turns + 0.25) ** 2, n // arms))
        curve = _polar(along * arms, 2 * np.pi * (along + arm / arms))
        groups.append(curve + rng.normal(0, noise, curve.shape))
    return _stack(groups)


def _corners(sides, radius, turn):
    angles = 2 * np.pi * (np.arange(sides + 1) / sides + turn)
    return _polar(radius, angles)


def polygons(rng, n=900, sides=(3, 4, 6), noise=0.05):
    """Outlines of regular polygons, each inside the next."""
    groups, radii = [], [1.0]
    for count in sides[1:]:
        radii.append((radii[-1] + 0.7) / np.cos(np.pi / count))
    for count, radius in zip(sides, radii, strict=True):
        corners = _corners(count, radius, rng.random())
        size = round(n * radius / sum(radii))
        side, along = rng.integers(count, size=size), rng.random((size, 1))
        outline = corners[side] * (1 - along) + corners[side + 1] * along
        groups.append(outline + rng.normal(0, noise, outline.shape))
    return _stack(groups)


def tiles(rng, n=1500, k=5, gap=0.07):
    """Filled polygons of unequal size: the cells of a random map, with roads between them."""
    sites = rng.random((1, 2))
    while len(sites) < k:
        site = rng.random((1, 2))
        if np.linalg.norm(sites - site, axis=1).min() > 0.5 / np.sqrt(k):
            sites = np.vstack([sites, site])
    X = rng.random((n, 2))
    squares = ((X[:, None] - sites) ** 2).sum(axis=2)
    y = squares.argmin(axis=1)
    apart = np.linalg.norm(sites[y][:, None] - sites, axis=2)
    to_border = (squares - squares.min(axis=1, keepdims=True)) / (2 * apart + 1e-300)
    to_border[np.arange(n), y] = np.inf
    inside = to_border.min(axis=1) > gap / 2
    return X[inside], y[inside]


def worms(rng, n=3000, k=6, width=0.025, gap=0.04):
    """Thick random curves of unequal length that pass close to each other."""
    spines = []
    while len(spines) < k:
        steps = rng.integers(15, 110)
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.03), 0.1, steps))
        spine = rng.random(2) + np.cumsum(_polar(0.01, heading), axis=0)
        clear = all(
            np.linalg.norm(spine[:, None] - other, axis=2).min() > 2 * width + gap
            for other in spines
        )
        if clear and spine.min() > -0.1 and spine.max() < 1.1:
            spines.append(spine)
    spine, owner = _stack(spines)
    at = rng.integers(len(spine), size=n)
    return spine[at] + _polar(width * np.sqrt(rng.random(n)), rng.uniform(0, 7, n)), owner[at]


def with_noise(rng, X, y, share=0.1):
    """Add rows drawn evenly from the bounding box."""
    noise = rng.uniform(X.min(axis=0), X.max(axis=0), (round(share * len(X)), X.shape[1]))
    return np.vstack([X, noise]), np.concatenate([y, np.full(len(noise), -1)])


def helices(rng, n=1200, strands=3, noise=0.08):
    """Strands wound around one axis, in three dimensions."""
    groups = []
    for strand in range(strands):
        along = rng.uniform(0, 1.5, n // strands)
        curve = np.column_stack([_polar(1.0, 2 * np.pi * (along + strand / strands)), 3 * along])
        groups.append(curve + rng.normal(0, noise, curve.shape))
    return _stack(groups)


def face(rng, n=1200):
    """A ring around two round eyes and an arc, of unequal sizes and densities."""
    eyes = [rng.normal((side, 0.35), 0.07, (n // 12, 2)) for side in (-0.35, 0.35)]
    mouth = _polar(rng.normal(0.55, 0.04, n // 4), rng.uniform(-2.6, -0.5, n // 4))
    ring = _polar(rng.normal(1, 0.04, 7 * n // 12), rng.uniform(0, 2 * np.pi, 7 * n // 12))
    return _stack([*eyes, mouth, ring])


def waves(rng, n=1600, k=4):
    """Parallel sine curves, turned at random into ten dimensions and blurred in all of them."""
    along, y = rng.uniform(0, 8, n), rng.integers(k, size=n)
    plane = np.linalg.qr(rng.normal(size=(10, 2)))[0].T
    return np.column_stack([along, np.sin(along) + y]) @ plane + rng.normal(0, 0.07, (n, 10)), y


def pinwheel(rng, n=1000, k=5):
    """Gaussian blades, bent around a common hub."""
    y, radius = rng.integers(k, size=n), rng.normal(1, 0.25, n)
    angle = 2 * np.pi * y / k + 0.3 * np.exp(radius)
    return _polar(radius, angle) + _polar(rng.normal(0, 0.07, n), angle + np.pi / 2), y


def shells(rng, n=2000):
    """A ball inside two spheres."""
    groups = []
    for radius, share in ((0.0, 0.1), (1.0, 0.3), (1.9, 0.6)):
        rows = rng.normal(size=(round(share * n), 3))
        rows *= radius / np.linalg.norm(rows, axis=1, keepdims=True)
        groups.append(rows + rng.normal(0, 0.1, rows.shape))
    return _stack(groups)


TUNED_ON = (spirals, polygons, tiles, worms)
HELD_OUT = (helices, face, waves, pinwheel, shells)
"""No default was chosen on these."""


def public_sets():
    """The twelve public sets by name, or none if they are absent."""
    paths = sorted((datasets.SHARED / "shapes").glob("*.csv.gz"))
    return {
        path.name.removesuffix(".csv.gz"): (
            datasets.features(f"shapes/{path.name}"),
            datasets.labels(f"shapes/{path.name}").astype(int) - 1,
        )
        for path in paths
    }


def draws(generator, seeds=(100, 101, 102)):
    """Each seed's shape, clean and with a tenth of noise."""
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X, y = generator(rng)
        yield from ((X, y), with_noise(rng, X, y))
