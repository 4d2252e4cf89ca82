"""Which challengers train, which rest, and which are let go."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamsel.river.candidate import Candidate
from streamsel.river.measure import Measure

_MOST_FORMER_CHAMPIONS = 8
_PROBES = 8  # resting models scored on each row
_ALWAYS_TRAINING = 3


class Challengers:
    """A listed model that falls behind rests, twice as long each time. A factory's is let go."""

    def __init__(
        self,
        models: Sequence[Any] | Callable[[int], Any],
        champion: Any,
        measure: Measure,
        slots: int,
        grace: int,
    ) -> None:
        self._models = models
        self._measure = measure
        self._all_slots = slots
        self._slots = slots  # fewer as the budget runs down
        self._grace = grace
        self._until_review = 0
        self.drawn = 0
        # A model that is listed twice, or is the champion, would learn each row twice.
        places = {id(champion): -1}
        for place, model in enumerate(() if callable(models) else models):
            places.setdefault(id(model), place)
        self._places = [place for place in places.values() if place >= 0]
        self.training: list[Candidate] = []
        self.resting: deque[Candidate] = deque()

    def __iter__(self) -> Iterator[Candidate]:
        return itertools.chain(self.training, self.resting)

    @property
    def _has_new(self) -> bool:
        return callable(self._models) or self.drawn < len(self._places)

    def draw(self) -> Candidate:
        index = self.drawn if callable(self._models) else self._places[self.drawn]
        model = self._models(index) if callable(self._models) else self._models[index]
        self.drawn += 1
        return Candidate(index, model, self._measure.new_record())

    def ration(self, share_left: float, row: int) -> None:
        """Close slots as the budget runs down, so that its end goes to the most promising."""
        self._slots = max(math.ceil(self._all_slots * min(2 * share_left**2, 1)), 1)
        while len(self.training) > self._slots:
            self._rest(max(self.training, key=lambda candidate: candidate.form), row)

    def fill(self, row: int) -> None:
        while len(self.training) < self._slots:
            due = min(self.resting, key=lambda candidate: candidate.wakes_at, default=None)
            if self._has_new and not (due and due.wakes_at == 0):
                self.training.append(self.draw())
            elif due and due.wakes_at <= row:
                self.wake(due)
            else:
                return

    def probes(self) -> list[Candidate]:
        """The resting models to score now, in turn. Predicting is not an update."""
        count = min(len(self.resting), _PROBES)
        self.resting.rotate(count)
        return [self.resting[place] for place in range(count)]

    def rows_for(self, candidate: Candidate) -> int:
        """How many rows each one that it is scored on stands for."""
        is_probed = len(self.resting) > _PROBES and candidate in self.resting
        return len(self.resting) // _PROBES if is_probed else 1

    def wake(self, candidate: Candidate) -> None:
        self.resting.remove(candidate)
        self.admit(candidate, row=0)

    def admit(self, candidate: Candidate, row: int) -> None:
        if len(self.training) >= self._slots:
            worst = max(self.training, key=lambda other: (other.stint >= self._grace, other.form))
            self._rest(worst, row)
        candidate.stint = 0
        candidate.woke_at = math.inf
        self.training.append(candidate)

    def wake_all(self) -> None:
        for candidate in self.resting:
            candidate.wakes_at = 0
            candidate.rests = 0

    def review(self, champion: Candidate, row: int, is_needed: Callable[[Candidate], bool]) -> None:
        """Now and then, rest those that have had their time, are behind, and do not catch up."""
        self._until_review = (self._until_review - 1) % max(self._grace // 2, 1)
        if self._until_review:
            return
        ranked = sorted(self.training, key=lambda candidate: candidate.form)
        crowded = len(ranked) >= self._slots and (self._has_new or bool(self.resting))
        for place, candidate in enumerate(ranked):
            gap = candidate.form - champion.form
            noise = candidate.noise + champion.noise
            catching_up = gap < candidate.gap_at_review - noise
            candidate.gap_at_review = gap
            safe = place < min(_ALWAYS_TRAINING, self._slots // 2) or is_needed(candidate)
            is_in_the_way = crowded and place >= len(ranked) // 2 and gap >= 0
            behind = is_in_the_way or champion.is_clearly_ahead(candidate)
            if behind and candidate.stint >= self._grace and not (safe or catching_up):
                self._rest(candidate, row)

    def _rest(self, candidate: Candidate, row: int) -> None:
        self.training.remove(candidate)
        candidate.rests += 1
        candidate.wakes_at = row + self._grace * 2**candidate.rests
        if candidate.was_champion or not callable(self._models):
            self.resting.append(candidate)
        if callable(self._models) and len(self.resting) > _MOST_FORMER_CHAMPIONS:
            self.resting.remove(max(self.resting, key=lambda other: other.form))

    def remove(self, candidate: Candidate) -> None:
        if candidate in self.training:
            self.training.remove(candidate)
        else:
            self.resting.remove(candidate)
