"""What moves all candidates' losses alike as time goes on, such as the day of the week.

Race tries different candidates at different times, so it could take a good time for a good
candidate. Here outcomes are cut into stretches of time. Once candidates are seen to differ from
themselves between stretches, each stretch gets a level, which is taken off its outcomes.
While that is in doubt, an earlier candidate is tried again as a control.
"""

import math
from typing import Literal

import numpy as np

from streamsel.arrays import Array, ratio
from streamsel.selection.strategies.race import witnesses
from streamsel.selection.strategies.race.levels import Stretches, Variances, fit_levels
from streamsel.sequential.tally import Tally
from streamsel.snapshots import Json

_STRETCHES = 32  # the older ones are longer
_SHORTEST = 128  # outcomes
_LEAST_SHARE = 1 / 96  # of all outcomes so far
_FINER_IN_DRIFT = 5  # times
_SUSPECT = 1  # log odds, for levels that move
_BORNE_OUT = 4  # log odds, for drift against a supply that changes
_RULED_OUT = -3
_NOTHING = 0.0, 0.0, 0.0
_DEPARTED = -1  # the row, after those of the slots, of all candidates that have left


class Drift:
    """Candidates are known by their slots. `level` is that of now, and 0 until drift is found."""

    def __init__(self) -> None:
        self.is_found = False
        self.level = 0.0
        self.control: int | None = None
        self.due = _SHORTEST  # the outcomes at which the open stretch is full
        self._closed: dict[int, tuple[float, float, float]] = {}  # tallies as the last one closed
        self._departed = [0.0, 0.0]  # their count and total in the open stretch
        self._lengths = np.zeros(0)
        self._levels = np.zeros(0)  # until drift is found they are 0, or else in doubt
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
            self._derive()

    def move(self, slots: dict[int, int], count: int) -> None:
        """From old slots to new ones, of which there are `count`."""
        moved = {old: new for old, new in slots.items() if old in self._closed}
        table = np.zeros((3, count + 1, len(self._lengths)))
        table[:, [*moved.values(), _DEPARTED]] = self._table[:, [*moved, _DEPARTED]]
        self._table = table
        self._closed = {new: self._closed[old] for old, new in moved.items()}
        self._derive()

    def close_stretch(
        self, tallies: list[Tally], outcomes: int, variances: Variances, has_supply: bool
    ) -> None:
        """`outcomes` counts all so far, with the lost trials. A supply can bring newcomers."""
        if not self.is_found:
            self._levels[:] = 0
        if len(self._lengths) == _STRETCHES:
            self._join_two()
        self._add_column(tallies)
        self._lengths = np.append(self._lengths, outcomes - self._lengths.sum())
        fit = fit_levels(self._stretches, variances)
        verdict = "drift" if self.is_found else "none"
        if not self.is_found and fit.log_odds > _SUSPECT:
            verdict = self._judge(variances, has_supply)
        self.is_found = verdict == "drift"
        self._levels = np.zeros_like(fit.means) if verdict == "none" else fit.means
        self._derive()
        length = max(_SHORTEST, _LEAST_SHARE * outcomes) / (_FINER_IN_DRIFT if self.is_found else 1)
        self.due = outcomes + max(int(length), len(tallies) // 4)

    def _add_column(self, tallies: list[Tally]) -> None:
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

    def _judge(self, variances: Variances, has_supply: bool) -> Literal["drift", "doubt", "none"]:
        """Of levels that seem to move."""
        stretches = self._stretches
        if witnesses.has_drifted(stretches.held, variances, self._lengths.sum() / _SHORTEST):
            return "drift"
        if fit_levels(stretches, variances, has_luck=True).log_odds < _SUSPECT:
            return "none"
        log_odds = witnesses.log_odds_of_drift(stretches, variances) if has_supply else 0
        return "drift" if log_odds > _BORNE_OUT else "doubt" if log_odds > _RULED_OUT else "none"

    def _derive(self) -> None:
        """What every trial reads."""
        self.level = self._levels.item(-1) if self.is_found else 0.0
        self.control = None
        if self._is_in_doubt and self._closed:
            self.control = witnesses.most_telling(self._stretches.held, self._levels)

    @property
    def _is_in_doubt(self) -> bool:
        return not self.is_found and bool(self._levels.any())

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

    @property
    def _stretches(self) -> Stretches:
        return Stretches(self._table[:, :_DEPARTED], self._table[:, _DEPARTED], self._lengths)

    def steady_totals(self) -> Array:
        """Each slot's total loss in the closed stretches, had those all been average ones."""
        n, totals, _ = self._stretches.held
        steady: Array = totals.sum(axis=1) - n @ self._levels
        return steady

    def error(self, slot: int, tally: Tally, variances: Variances) -> float:
        """The standard error of the mean level that was taken off a slot's outcomes."""
        if not self.is_found:
            return 0.0
        excess = self._shares(slot, tally) - self._lengths / self._lengths.sum()
        precision = fit_levels(self._stretches, variances).precision
        variance = variances.within * float(excess @ np.linalg.solve(precision, excess))
        return math.sqrt(max(variance, 0))

    def doubt(self, slot: int, tally: Tally) -> float:
        """The mean level that may be in a slot's outcomes, though it was not taken off."""
        return float(self._shares(slot, tally) @ self._levels) if self._is_in_doubt else 0.0

    def _shares(self, slot: int, tally: Tally) -> Array:
        """Of its outcomes, by stretch. Those of the open stretch count with the last."""
        n = np.zeros(len(self._lengths))
        if slot in self._closed:
            n += self._table[0, slot]
        n[-1] += tally.n - n.sum()
        return n / tally.n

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
        self._table = np.zeros(state["shape"])
        rows, columns = state["places"]
        self._table[:, rows, columns] = state["cells"]
        self._derive()
