"""Finds where one candidate's outcomes changed, as a model's do when its provider swaps it."""

import math
from typing import NamedTuple

import numpy as np

from streamsel.arrays import Array, ratio
from streamsel.selection.strategies.race.witnesses import most_tried

_BAR = 25  # squared standard errors
_FEWEST = 30  # outcomes on each side of a break


class Since(NamedTuple):
    """Of the outcomes since a break."""

    n: float
    mean: float
    error: float


def find_breaks(table: Array) -> dict[int, Since]:
    """By row, among the most tried candidates."""
    found = {row: _since_last_break(table[:, row]) for row in most_tried(table).tolist()}
    return {row: since for row, since in found.items() if since}


def _since_last_break(row: Array) -> Since | None:
    """The last one counts, so that a candidate can recover."""
    n, totals, deviations = row[:, row[0] > 0]
    centre = float(ratio(totals.sum(), n.sum()))  # or large losses would drown their variance
    totals = totals - n * centre
    sums = np.array([n, totals, deviations + totals**2 / n])
    first = 0
    while place := _clearest_break(sums[:, first:]):
        first += place
    if not first:
        return None
    n, mean, variance = _moments(sums[:, first:].sum(axis=1))
    return Since(float(n), centre + float(mean), math.sqrt(variance / n))


def _clearest_break(sums: Array) -> int:
    """The stretch from which all differ most from a run just before, or 0 if none does clearly."""
    tails = sums[:, ::-1].cumsum(axis=1)[:, ::-1]
    starts, places = np.triu_indices(sums.shape[1], 1)
    n, means, variances = _moments(tails[:, starts] - tails[:, places])
    later_n, later_means, later_variances = _moments(tails[:, places])
    squares = (means - later_means) ** 2 * n * later_n / (n + later_n)
    # By the larger variance, so that a few huge or rare losses do not pass for a break.
    squares *= squares > _BAR * np.maximum(variances, later_variances)
    squares *= np.minimum(n, later_n) >= _FEWEST
    return int(places[squares.argmax()]) if squares.any() else 0


def _moments(sums: Array) -> tuple[Array, Array, Array]:
    """The count, mean and variance, from the count and the sums of losses and of their squares."""
    n, totals, squares = sums
    means = totals / n
    return n, means, np.maximum(squares / n - means**2, 0)
