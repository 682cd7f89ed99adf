"""Coordinates: finding them, turning degrees into km, and longitudes as a circle."""

import re
from typing import NamedTuple

import numpy as np

from fastclust.tables.scaling import EARTH_RADIUS
from fastclust_kernels.arrays import F64, Bools

_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
GRID_AXES = {"y", "northing", "northings", "ycoord"}, {"x", "easting", "eastings", "xcoord"}
_GRID_WORDS = (GRID_AXES[0] | GRID_AXES[1]) - {"x", "y"} | {
    *("coord", "coordinate", "pos", "position", "point", "utm", "proj", "grid"),
    *("m", "km", "ft", "meters", "metres", "feet"),
}
_FALSE_ORIGIN = 10_000
"""A national grid or a UTM zone has its zero further than this from its places, in metres."""
_WORD = re.compile(r"l(?:at|ong)itude|[^\W\d_]+?(?=l(?:at|ong)itude)|[^\W\d_]+|\d+")
_LIMITS = np.array([90.0, 360.0])
_FLAT_KM, _FLAT_SHARE = 2000.0, 0.98
"""A flat map serves if this share of the places lie so near its middle, where it stretches no
distance by 2%."""


def _words(name: str) -> list[str]:
    return _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def named_pairs(
    names: dict[int, str], axes: tuple[set[str], set[str]] = (_LATITUDE, _LONGITUDE)
) -> list[tuple[int, int]]:
    """Pair the keys of two ``axes``: ``pickup_lat`` goes with ``pickup_lon``."""
    found: tuple[dict[int, list[str]], ...] = {}, {}
    for key, name in names.items():
        words = _words(name)
        for rests, marks in zip(found, axes, strict=True):
            if marks & set(words):
                rests[key] = [word for word in words if word not in marks]
    firsts, seconds = found
    pairs = []
    for key, rest in firsts.items():
        partners = [other for other in seconds if seconds[other] == rest and other != key]
        if not partners and len(firsts) == 1:  # as in y_lat and x_lon, but not long_calls
            partners = [o for o in seconds if set(seconds[o]) <= {"x"} and o != key]
        if len(partners) == 1:
            pairs.append((key, partners[0]))
            del seconds[partners[0]]
    return pairs


def is_on_grid(names: list[str], cells: F64) -> bool:
    """Tell whether an x and a y are a map's coordinates, since those names may mean anything."""
    words = [set(_words(name)) for name in names]
    is_bare = all(len(own) == 1 for own in words)
    return all(own & _GRID_WORDS for own in words) or (
        is_bare and bool((np.abs(cells) < _FALSE_ORIGIN).mean() < 0.1)
    )


def on_earth(degrees: F64) -> Bools:
    """Mark the rows of latitude and longitude that name a place."""
    return np.asarray((np.abs(degrees) <= _LIMITS).all(axis=1))


def near(longitudes: F64, middle: F64 | float) -> F64:
    """Add whole turns to bring longitudes within 180 degrees of ``middle``."""
    return np.asarray(longitudes - 360 * np.round(np.nan_to_num(longitudes - middle) / 360))


def unbroken(longitudes: F64) -> F64:
    """Write longitudes so that the date line does not part neighbours: 179, 180, 181."""
    angles = np.radians(longitudes[~np.isnan(longitudes)])
    if not len(angles):
        return longitudes
    middle = np.degrees(np.arctan2(np.sin(angles).sum(), np.cos(angles).sum()))
    return near(longitudes, middle + 360 * (middle < 0 and angles.max() > np.pi))


def _directions(degrees: F64) -> F64:
    latitude, longitude = np.radians(degrees.T)
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], -1)


def _degrees(directions: F64) -> F64:
    x, y, z = directions.T
    return np.asarray(np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T)


class Map(NamedTuple):
    """Gives places as km north and east of a middle.

    A flat map is the azimuthal equidistant projection. No flat map serves places all over the
    globe, so those get their height above the middle too, and distances are chords.
    """

    latitude: float
    longitude: float
    is_flat: bool

    @classmethod
    def of(cls, degrees: F64) -> "Map":
        """Return the map for some rows of latitude and longitude."""
        directions = _directions(degrees[on_earth(degrees)])
        if not len(directions):
            return cls(0.0, 0.0, True)
        middle = _degrees(np.median(directions, axis=0))
        is_near = directions @ _directions(middle) > np.cos(_FLAT_KM / EARTH_RADIUS)
        return cls(float(middle[0]), float(middle[1]), bool(is_near.mean() >= _FLAT_SHARE))

    @property
    def _axes(self) -> F64:
        """The directions north, east and up at the middle."""
        latitude, longitude, _ = self
        poles = [latitude + 90, longitude], [0, longitude + 90], [latitude, longitude]
        return _directions(np.array(poles))

    def apply(self, degrees: F64) -> F64:
        """Half a place is no place, so a row that lacks either cell lacks all features."""
        possible = degrees.clip(-_LIMITS, _LIMITS)
        points: F64 = np.einsum("ic,ac->ia", _directions(possible), self._axes)
        if self.is_flat:
            north, east, up = points.T
            arc, bearing = np.arctan2(np.hypot(north, east), up), np.arctan2(east, north)
            points = arc[:, None] * np.stack([np.cos(bearing), np.sin(bearing)], -1)
        # A code such as 999 must stay far away, and not come round the globe to some true place.
        points[:, :2] += np.radians((degrees - possible).clip(-1e300, 1e300))
        return EARTH_RADIUS * points

    def undo(self, points: F64) -> F64:
        if self.is_flat:
            arc = np.hypot(*points.T) / EARTH_RADIUS
            points = np.c_[points * np.sinc(arc / np.pi)[:, None] / EARTH_RADIUS, np.cos(arc)]
        return _degrees(points @ self._axes)
