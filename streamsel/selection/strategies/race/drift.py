"""What moves all candidates' losses alike as time goes on, such as the day of the week.

Race tries different candidates at different times, so it could take a good time for a good
candidate. Here outcomes are cut into stretches of time. Once candidates are seen to differ from
themselves between stretches, each stretch gets a level, which is taken off its outcomes.
"""

import math
from collections import defaultdict
from dataclasses import astuple, replace

import numpy as np

from streamsel.arrays import Array, ratio
from streamsel.selection.strategies.race.levels import Levels, Variances, fit_levels, has_drifted
from streamsel.sequential.tally import Tally
from streamsel.snapshots import Json

_STRETCHES = 32  # the older ones are longer
_SHORTEST = 128  # outcomes
_SHORTEST_IN_DRIFT = 48
_LEAST_SHARE = 1 / 512  # of all outcomes so far
_DEPARTED = -1  # the row, after those of the slots, of all candidates that have left


class Drift:
    """Candidates are known by their slots. `level` is that of now, and 0 until drift is found."""

    def __init__(self) -> None:
        self.is_found = False
        self.level = 0.0
        self._open: defaultdict[int, Tally] = defaultdict(Tally)
        self._departed = [0.0, 0.0]  # their count and total in the open stretch
        self._room = _SHORTEST
        self._lengths = np.zeros(0)
        self._levels = np.zeros(0)
        self._table: Array = np.zeros((3, 1, 0))

    def add(self, slot: int, loss: float) -> bool:
        """Says whether the stretch is full, and should be closed."""
        self._open[slot].add(loss)
        self._room -= 1
        return self._room <= 0

    def resume(self, slot: int, tally: Tally) -> None:
        """With outcomes whose times are not known any more."""
        self._open[slot] = replace(tally)
        self._room -= tally.n

    def retire(self, slot: int, outcomes: int, variances: Variances) -> None:
        """Its outcomes still tell of the levels, or those of the survivors would seem the rule."""
        weight = 1 / (1 + outcomes * variances.between / variances.within)
        if tally := self._open.pop(slot, None):
            self._departed[0] += weight * tally.n
            self._departed[1] += weight * tally.total
        if slot < self._table.shape[1] - 1 and outcomes > (tally.n if tally else 0):
            self._table[:2, _DEPARTED] += weight * self._table[:2, slot]
            self._table[:, slot] = 0

    def close_stretch(self, slots: int, variances: Variances) -> None:
        length = self._length - self._room
        if len(self._lengths) == _STRETCHES:
            self._join_two()
        _, rows, stretches = self._table.shape
        table = np.zeros((3, slots + 1, stretches + 1))
        table[:, : rows - 1, :-1] = self._table[:, :_DEPARTED]
        table[:, _DEPARTED, :-1] = self._table[:, _DEPARTED]
        table[:, :, -1] = self._open_column(slots)
        self._table = table
        self._lengths = np.append(self._lengths, length)
        self._levels = np.append(self._levels, 0.0)
        looks = self._lengths.sum() / _SHORTEST
        self.is_found = self.is_found or has_drifted(table[:, :_DEPARTED], variances, looks)
        if self.is_found:
            self._levels = self._fit(variances).means
            self.level = self._levels.item(-1)
        self._open.clear()
        self._departed = [0.0, 0.0]
        self._room = self._length

    @property
    def _length(self) -> int:
        """Of the open stretch. Closing one costs more with many candidates."""
        shortest = _SHORTEST_IN_DRIFT if self.is_found else _SHORTEST
        return max(shortest, self._table.shape[1] // 4, int(_LEAST_SHARE * self._lengths.sum()))

    def _open_column(self, slots: int) -> Array:
        column = np.zeros((3, slots + 1))
        sums = [(tally.n, tally.total, tally.squares) for tally in self._open.values()]
        n, totals, squares = np.reshape(sums, (-1, 3)).T
        column[:, list(self._open)] = n, totals, np.maximum(squares - totals**2 / n, 0)
        column[:2, _DEPARTED] = self._departed
        return column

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

    def error(self, slot: int, variances: Variances) -> float:
        """The standard error of the mean level that was taken off a slot's outcomes."""
        if not self.is_found:
            return 0.0
        n = np.zeros(len(self._lengths))
        if slot < self._table.shape[1] - 1:
            n += self._table[0, slot]
        n[-1] += self._open.get(slot, Tally()).n
        shares = ratio(n, n.sum())
        return math.sqrt(max(shares @ self._fit(variances).covariance @ shares, 0))

    def dump(self) -> Json:
        rows, columns = np.nonzero(self._table[0])
        return {
            "is_found": self.is_found,
            "open": [[slot, astuple(tally)] for slot, tally in self._open.items()],
            "departed": list(self._departed),
            "room": self._room,
            "lengths": self._lengths.tolist(),
            "levels": self._levels.tolist(),
            "shape": self._table.shape,
            "places": [rows.tolist(), columns.tolist()],
            "cells": self._table[:, rows, columns].tolist(),
        }

    def load(self, state: Json) -> None:
        self.is_found = state["is_found"]
        self._open.update((slot, Tally(*sums)) for slot, sums in state["open"])
        self._departed = list(state["departed"])
        self._room = state["room"]
        self._lengths = np.array(state["lengths"], dtype=float)
        self._levels = np.array(state["levels"], dtype=float)
        self.level = self._levels.item(-1) if self.is_found else 0.0
        self._table = np.zeros(state["shape"])
        rows, columns = state["places"]
        self._table[:, rows, columns] = state["cells"]
