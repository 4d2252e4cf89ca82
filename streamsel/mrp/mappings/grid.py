"""The mapping that can be written in TOML or JSON."""

import bisect
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamsel import checks
from streamsel.arrays import Array, combine
from streamsel.mrp.mappings.features import (
    Columns,
    FeatureMapping,
    describe_range,
    read_label,
    read_number,
)
from streamsel.snapshots import Json


class Grid(FeatureMapping):
    """A mapping that bins each of some features. A state is a tuple, with an entry for each.

    Call it with an observation to get its state. A missing value is the entry None.

    Parameters
    ----------
    features
        For each feature's name, a list of rising edges, or "each" to keep each value apart.
        k edges make k + 1 bins, each edge starting one. With no features there is one state.

    Examples
    --------
    >>> grid = Grid({"recency": [2, 4], "region": "each"})
    >>> grid({"recency": 2, "region": "north"})
    (1, 'north')
    >>> grid.describe((1, "north"))
    '2 <= recency < 4, region = north'
    """

    def __init__(self, features: Mapping[str, Iterable[float] | str]) -> None:
        if not isinstance(features, Mapping) or not all(isinstance(f, str) for f in features):
            raise ValueError(f"a Grid takes a dict of feature names, not {checks.brief(features)}")
        self._features = {name: _edges(name, edges) for name, edges in features.items()}
        self.edges = {name: edges for name, edges in self._features.items() if edges is not None}
        self.labels = [name for name, edges in self._features.items() if edges is None]

    def __call__(self, observation: Any) -> tuple[Hashable, ...]:
        return tuple(
            read_label(observation, name)
            if edges is None
            else _bin(edges, read_number(observation, name))
            for name, edges in self._features.items()
        )

    def classify(self, columns: Columns) -> tuple[Array, list[Hashable]]:
        parts = []
        for name, edges in self._features.items():
            if edges is None:
                codes, levels = columns.labels[name]
            else:
                codes, starts = columns.ordered[name]
                levels = [*range(len(edges) + 1), None]
                bins = np.searchsorted(edges, starts, "right")
                bins[np.isnan(starts)] = len(edges) + 1
                codes = bins[codes]
            parts.append((codes, levels))
        groups, examples = combine(
            [(codes, len(levels)) for codes, levels in parts], columns.length
        )
        entries = [map(levels.__getitem__, codes[examples].tolist()) for codes, levels in parts]
        return groups, list(zip(*entries, strict=True)) or [()]

    def describe(self, state: Any) -> str:
        words = [
            _describe(name, edges, entry)
            for (name, edges), entry in zip(self._features.items(), state, strict=True)
        ]
        return ", ".join(words) or "all"

    @property
    def spec(self) -> Json:
        return {name: "each" if e is None else list(e) for name, e in self._features.items()}


def _bin(edges: list[float], value: float) -> int | None:
    return None if math.isnan(value) else bisect.bisect_right(edges, value)


def _describe(feature: str, edges: list[float] | None, entry: Any) -> str:
    if entry is None:
        return f"{feature} missing"
    if edges is None:
        return f"{feature} = {entry}"
    bounds = [-math.inf, *edges, math.inf]
    return describe_range(feature, bounds[entry], bounds[entry + 1])


def _edges(feature: str, given: Any) -> list[float] | None:
    if isinstance(given, str) and given == "each":
        return None
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ValueError(f'{feature!r} needs a list of edges or "each", not {checks.brief(given)}')
    edges = [checks.finite(f"an edge of {feature!r}", edge) for edge in given]
    if any(low >= high for low, high in itertools.pairwise(edges)):
        raise ValueError(f"the edges of {feature!r} must increase: {checks.brief(given)}")
    return [int(edge) if edge.is_integer() and abs(edge) < 2**53 else edge for edge in edges]
