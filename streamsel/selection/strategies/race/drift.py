"""What moves all candidates' losses alike as time goes on, such as the day of the week.

Race tries different candidates at different times, so it could take a good time for a good
candidate. Here outcomes are cut into stretches of time. Once candidates are seen to differ from
themselves between stretches, each stretch gets a level, which is taken off its outcomes.
"""

import math

import numpy as np

from streamsel.arrays import Array, ratio
from streamsel.selection.strategies.race.levels import Levels, Variances, fit_levels, has_drifted
from streamsel.sequential.tally import Tally
from streamsel.snapshots import Json

_STRETCHES = 32  # the older ones are longer
_SHORTEST = 128  # outcomes
_SHORTEST_IN_DRIFT = 48
_LEAST_SHARE = 1 / 512  # of all outcomes so far
_NOTHING = 0.0, 0.0, 0.0
_DEPARTED = -1  # the row, after those of the slots, of all candidates that have left


class Drift:
    """Candidates are known by their slots. `level` is that of now, and 0 until drift is found."""

    def __init__(self) -> None:
        self.is_found = False
        self.level = 0.0
        self.due = _SHORTEST  # the outcomes at which the open stretch is full
        self._closed: dict[int, tuple[float, float, float]] = {}  # tallies as the last one closed
        self._departed = [0.0, 0.0]  # their count and total in the open stretch
        self._lengths = np.zeros(0)
        self._levels = np.zeros(0)
        self._table: Array = np.zeros((3, 1, 0))

    def retire(self, slot: int, tally: Tally, variances: Variances) -> None:
        """Its outcomes still tell of the levels, or those of the survivors would seem the rule."""
        weight = 1 / (1 + tally.n * variances.between / variances.within)
        n, total, _ = self._closed.pop(slot, _NOTHING)
        self._departed[0] += weight * (tally.n - n)
        self._departed[1] += weight * (tally.total - total)
        if n:
            self._table[:2, _DEPARTED] += weight * self._table[:2, slot]
            self._table[:, slot] = 0

    def move(self, slots: dict[int, int], count: int) -> None:
        """From old slots to new ones, of which there are `count`."""
        moved = {old: new for old, new in slots.items() if old in self._closed}
        table = np.zeros((3, count + 1, len(self._lengths)))
        table[:, [*moved.values(), _DEPARTED]] = self._table[:, [*moved, _DEPARTED]]
        self._table = table
        self._closed = {new: self._closed[old] for old, new in moved.items()}

    def close_stretch(self, tallies: list[Tally], outcomes: int, variances: Variances) -> None:
        """`outcomes` counts all so far, with the lost trials."""
        length = outcomes - self._lengths.sum()
        if len(self._lengths) == _STRETCHES:
            self._join_two()
        _, rows, stretches = self._table.shape
        table = np.zeros((3, len(tallies) + 1, stretches + 1))
        table[:, : rows - 1, :-1] = self._table[:, :_DEPARTED]
        table[:, _DEPARTED, :-1] = self._table[:, _DEPARTED]
        for slot, tally in enumerate(tallies):
            n, total, squares = self._closed.get(slot, _NOTHING)
            if n := tally.n - n:
                total = tally.total - total
                table[:, slot, -1] = n, total, max(tally.squares - squares - total**2 / n, 0)
                self._closed[slot] = tally.n, tally.total, tally.squares
        table[:2, _DEPARTED, -1] = self._departed
        self._departed = [0.0, 0.0]
        self._table = table
        self._lengths = np.append(self._lengths, length)
        self._levels = np.append(self._levels, 0.0)
        looks = outcomes / _SHORTEST
        self.is_found = self.is_found or has_drifted(table[:, :_DEPARTED], variances, looks)
        if self.is_found:
            self._levels = self._fit(variances).means
            self.level = self._levels.item(-1)
        shortest = _SHORTEST_IN_DRIFT if self.is_found else _SHORTEST
        self.due = outcomes + max(shortest, len(tallies) // 4, int(_LEAST_SHARE * outcomes))

    def _join_two(self) -> None:
        """Those that are shortest for their age. What is known of their levels stays taken off."""
        ages = self._lengths[::-1].cumsum()[::-1]
        first = int(((self._lengths[:-1] + self._lengths[1:]) / np.sqrt(ages[1:])).argmin())
        pair = slice(first, first + 2)
        length = self._lengths[pair].sum()
        level = self._levels[pair] @ self._lengths[pair] / length
        n, totals, deviations = self._table[:, :, pair]
        totals = totals - n * (self._levels[pair] - level)
        means = ratio(totals, n)
        between = ratio(n.prod(axis=1), n.sum(axis=1)) * (means[:, 0] - means[:, 1]) ** 2
        joined = n.sum(axis=1), totals.sum(axis=1), deviations.sum(axis=1) + between
        self._table = np.delete(self._table, first + 1, axis=2)
        self._lengths = np.delete(self._lengths, first + 1)
        self._levels = np.delete(self._levels, first + 1)
        self._table[:, :, first] = joined
        self._lengths[first] = length
        self._levels[first] = level

    def _fit(self, variances: Variances) -> Levels:
        held = self._table[:, :_DEPARTED]
        return fit_levels(held, self._table[:, _DEPARTED], self._lengths, variances)

    def steady_totals(self) -> Array:
        """Each slot's total loss in the closed stretches, had those all been average ones."""
        n, totals, _ = self._table[:, :_DEPARTED]
        steady: Array = totals.sum(axis=1) - n @ self._levels
        return steady

    def error(self, slot: int, tally: Tally, variances: Variances) -> float:
        """The standard error of the mean level that was taken off a slot's outcomes."""
        if not self.is_found:
            return 0.0
        n = np.zeros(len(self._lengths))
        if slot in self._closed:
            n += self._table[0, slot]
        n[-1] += tally.n - n.sum()
        shares = n / tally.n
        variance = float(shares @ self._fit(variances).covariance @ shares)
        return math.sqrt(max(variance, 0))

    def dump(self) -> Json:
        rows, columns = np.nonzero(self._table[0])
        return {
            "is_found": self.is_found,
            "due": self.due,
            "closed": list(self._closed.items()),
            "departed": list(self._departed),
            "lengths": self._lengths.tolist(),
            "levels": self._levels.tolist(),
            "shape": self._table.shape,
            "places": [rows.tolist(), columns.tolist()],
            "cells": self._table[:, rows, columns].tolist(),
        }

    def load(self, state: Json) -> None:
        self.is_found = state["is_found"]
        self.due = state["due"]
        self._closed = {slot: tuple(sums) for slot, sums in state["closed"]}
        self._departed = list(state["departed"])
        self._lengths = np.array(state["lengths"], dtype=float)
        self._levels = np.array(state["levels"], dtype=float)
        self.level = self._levels.item(-1) if self.is_found else 0.0
        self._table = np.zeros(state["shape"])
        rows, columns = state["places"]
        self._table[:, rows, columns] = state["cells"]
