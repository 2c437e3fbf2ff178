"""Latitude and longitude as points on a sphere, so that the date line and the poles are no edge."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files import Table

_LATITUDE, _LONGITUDE = re.compile(r"\blat(itude)?\b"), re.compile(r"\b(long?|lng|longitude)\b")
LIMITS = (-90, 90), (-180, 360)
_SERIES = [(-1) ** term / math.factorial(2 * term + 1) for term in range(10, -1, -1)]


def find_pairs(values: Mapping[str, pl.Series], words: Mapping[str, str]) -> dict[str, str]:
    """The longitude of each latitude. `words` spell out the name of each column of numbers."""

    def fitting(pattern: re.Pattern[str], low: int, high: int) -> dict[str, str]:
        return {
            pattern.sub("*", spelt): name
            for name, spelt in words.items()
            if pattern.search(spelt) and values[name].cast(pl.Float64).is_between(low, high).all()
        }

    latitudes, longitudes = fitting(_LATITUDE, *LIMITS[0]), fitting(_LONGITUDE, *LIMITS[1])
    return {name: longitudes[key] for key, name in latitudes.items() if key in longitudes}


def check_degrees(table: Table, pair: list[pl.Series]) -> None:
    for values, (low, high) in zip(pair, LIMITS, strict=True):
        if (outside := ~values.alias("").cast(pl.Float64).is_between(low, high)).any():
            table.refuse(values.name, outside, f"is not from {low} to {high} degrees: correct it")


def _sine(degrees: Any) -> Any:
    """By its series, which unlike NumPy's gives the same bits on every CPU."""
    angle = (90 - abs((degrees + 90) % 360 - 180)) * (math.pi / 180)
    total = 0.0
    for coefficient in _SERIES:
        total = total * (angle * angle) + coefficient
    return total * angle


def on_sphere(latitude: Any, longitude: Any) -> NDArray[np.float64]:
    """Three coordinates for two numbers, or for each row of two arrays. NaN if either is."""
    across = _sine(90 - latitude)
    up = _sine(latitude) + 0 * longitude
    return np.array([across * _sine(90 - longitude), across * _sine(longitude), up]).T
