"""Makes candidates of like value take turns.

Trials that come in runs fall into step with swings that nobody has noticed yet, and a run cannot
tell a candidate's skill from the level of its time.
"""

from collections import deque
from collections.abc import Iterable

import numpy as np

from streamsel.arrays import Array, grown

NEWCOMER = -1  # in place of a slot, for any candidate's first trial
_REMEMBERED = 24  # trials
_COST = 0.1  # off the log value of a candidate's next trial, for each of those that it had
_NEWCOMER_COST = 0.03
_STRICTER = 3  # times, while the times may be changing


class Turns:
    def __init__(self, slots: Iterable[int] = ()) -> None:
        self.slots: deque[int] = deque()  # of the last trials
        self._counts = np.zeros(1)  # of those: the newcomers', and then each slot's
        for slot in slots:
            self.add(slot)

    def add(self, slot: int) -> None:
        self._counts = grown(self._counts, slot + 2)
        self._counts[slot + 1] += 1
        self.slots.append(slot)
        if len(self.slots) > _REMEMBERED:
            self._counts[self.slots.popleft() + 1] -= 1

    def best(self, values: Array, of_newcomer: float, is_strict: bool) -> tuple[int, bool]:
        """The slot whose next trial is worth most, and whether a newcomer's is worth more."""
        counts = self._counts = grown(self._counts, len(values) + 1)
        strictness = _STRICTER if is_strict else 1
        values = values - strictness * _COST * counts[1 : len(values) + 1]
        best = int(values.argmax())
        return best, values.item(best) < of_newcomer - strictness * _NEWCOMER_COST * counts.item(0)
