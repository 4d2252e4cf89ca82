"""Which challengers train, which rest, and which are let go."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from streamsel.river.entrant import Entrant

_MOST_FORMER_CHAMPIONS = 8
_PROBES = 8  # resting models scored on each row
_ALWAYS_TRAINING = 3


class Shadow:
    """A listed model that falls behind rests, twice as long each time. A factory's is let go."""

    def __init__(
        self, models: Sequence[Any] | Callable[[int], Any], slots: int, grace: int
    ) -> None:
        self._models = models
        self._slots = self._all_slots = slots
        self._grace = grace
        self._drawn = 0
        self.training: list[Entrant] = []
        self.resting: deque[Entrant] = deque()

    @property
    def _has_new(self) -> bool:
        return callable(self._models) or self._drawn < len(self._models)

    def draw(self) -> Entrant:
        index = self._drawn
        model = self._models(index) if callable(self._models) else self._models[index]
        self._drawn += 1
        return Entrant(index, model)

    def ration(self, share_left: float, row: int) -> None:
        """Close slots as the budget runs down, so that its end goes to the most promising."""
        self._slots = max(math.ceil(self._all_slots * min(2 * share_left**2, 1)), 1)
        while len(self.training) > self._slots:
            self._rest(max(self.training, key=lambda entrant: entrant.form), row)

    def fill(self, row: int) -> None:
        while len(self.training) < self._slots:
            due = min(self.resting, key=lambda entrant: entrant.wakes_at, default=None)
            if self._has_new and not (due and due.wakes_at == 0):
                self.training.append(self.draw())
            elif due and due.wakes_at <= row:
                self.wake(due)
            else:
                return

    def probes(self) -> list[Entrant]:
        """The resting models to score now, in turn. Predicting is not an update."""
        count = min(len(self.resting), _PROBES)
        self.resting.rotate(count)
        return [self.resting[place] for place in range(count)]

    def wake(self, entrant: Entrant) -> None:
        self.resting.remove(entrant)
        self.admit(entrant, row=0)

    def admit(self, entrant: Entrant, row: int) -> None:
        if len(self.training) >= self._slots:
            self._rest(
                max(self.training, key=lambda other: (other.stint >= self._grace, other.form)), row
            )
        entrant.stint = 0
        self.training.append(entrant)

    def wake_all(self) -> None:
        for entrant in self.resting:
            entrant.wakes_at = entrant.rests = 0

    def review(self, champion: Entrant, row: int, dueling: Entrant | None) -> None:
        """Rest those that have had their time, are behind, and are no longer catching up."""
        ranked = sorted(self.training, key=lambda entrant: entrant.form)
        crowded = len(ranked) >= self._slots and (self._has_new or bool(self.resting))
        for place, entrant in enumerate(ranked):
            gap, noise = entrant.form - champion.form, entrant.noise + champion.noise
            catching_up, entrant.gap_at_review = gap < entrant.gap_at_review - noise, gap
            safe = place < min(_ALWAYS_TRAINING, self._slots // 2) or entrant is dueling
            behind = gap > 2 * noise or (crowded and place >= len(ranked) // 2 and gap >= 0)
            if behind and entrant.stint >= self._grace and not (safe or catching_up):
                self._rest(entrant, row)

    def _rest(self, entrant: Entrant, row: int) -> None:
        self.training.remove(entrant)
        entrant.rests += 1
        entrant.wakes_at = row + self._grace * 2**entrant.rests
        if entrant.was_champion or not callable(self._models):
            self.resting.append(entrant)
        if callable(self._models) and len(self.resting) > _MOST_FORMER_CHAMPIONS:
            self.resting.remove(max(self.resting, key=lambda other: other.form))

    def remove(self, entrant: Entrant) -> None:
        (self.training if entrant in self.training else self.resting).remove(entrant)
