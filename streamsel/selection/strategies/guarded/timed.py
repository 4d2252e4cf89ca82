"""Runs the duels on observed outcomes that name their unit, or the time their request began.

They wait until no earlier request is likely to report, and then count as a rollout's visits do.
"""

import heapq
from typing import NamedTuple

import numpy as np

from streamsel.selection.outcome import Outcome
from streamsel.selection.strategies.guarded.candidate import Candidate
from streamsel.selection.strategies.guarded.stages import Stages
from streamsel.selection.units import LEAST_PATIENCE, UnitWeights, ends_stretch, key_of
from streamsel.sequential.clustered import visits_of
from streamsel.sequential.live_duel import LOSS
from streamsel.snapshots import Json

_MOST_HELD = 100_000
_DELAY_FADES = 0.1  # seconds, for each second that passes


class _Row(NamedTuple):
    started: float
    arrival: int
    candidate: int
    key: int
    loss: float


class TimedDuels:
    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._held: list[_Row] = []  # a heap
        self._stretch: list[_Row] = []
        self._keys: set[int] = set()  # in it
        self._weights = UnitWeights()
        self._arrivals = 0
        self._stretches = 0
        self._newest: float | None = None  # of the start times
        self._delay = 0.0  # the longest of late, by which an outcome was behind that

    def takes(self, outcome: Outcome) -> bool:
        """After the first that it takes, it takes all: one duel must not use its alpha twice."""
        return bool(self._arrivals) or outcome.started is not None or outcome.unit is not None

    def add(self, index: int, loss: float, outcome: Outcome) -> None:
        self._arrivals += 1
        if (started := outcome.started) is None:
            started = self._newest or 0.0
        elif self._newest is None or started > self._newest:
            passed = 0 if self._newest is None else started - self._newest
            self._delay = max(self._delay - _DELAY_FADES * passed, 0)
            self._newest = started
        else:
            self._delay = max(self._delay, self._newest - started)
        unit = f"\0{self._arrivals}" if outcome.unit is None else outcome.unit
        heapq.heappush(self._held, _Row(started, self._arrivals, index, key_of("", unit), loss))
        while self._held and self._is_due(self._held[0]):
            self._take(heapq.heappop(self._held))

    def open(self, challenger: Candidate) -> None:
        """Its duel takes the requests that begin from now on."""
        if challenger.duel and not challenger.live:
            self._stages.go_live(challenger, [self._newest or 0.0, self._arrivals])

    def _is_due(self, row: _Row) -> bool:
        if self._newest is None or len(self._held) > _MOST_HELD:
            return True
        return self._arrivals > LEAST_PATIENCE and row.started <= self._newest - 2 * self._delay

    def _take(self, row: _Row) -> None:
        self._stretch.append(row)
        self._keys.add(row.key)
        if ends_stretch(len(self._keys), len(self._stretch), self._arrivals - len(self._held)):
            stretch = self._stretch
            self._stretch = []
            self._keys = set()
            self._count(stretch)

    def _count(self, stretch: list[_Row]) -> None:
        stages = self._stages
        self._stretches += 1
        _, _, indexes, keys, losses = map(np.array, zip(*stretch, strict=True))
        weights = np.array([self._weights.add(row.key) for row in stretch])
        for index in sorted(set(indexes.tolist()) & stages.at["observed"].keys()):
            challenger = stages.at["observed"].get(index)
            if not (challenger and (duel := challenger.live)):
                continue
            is_fresh = np.array([list(row[:2]) > challenger.live_from for row in stretch])
            columns = (column[is_fresh] for column in (indexes, keys, weights, losses))
            if visits := visits_of(stages.champion.index, index, *columns):
                duel.add(LOSS, self._stretches, visits, worst=0.0)  # none is lost
                if decision := duel.decide():
                    stages.conclude(challenger, decision)

    def dump(self) -> Json:
        return {
            "rows": [list(map(list, rows)) for rows in (self._held, self._stretch)],
            "weights": self._weights.dump(),
            "counts": [self._arrivals, self._stretches, self._newest, self._delay],
        }

    def load(self, saved: Json) -> None:
        self._held, self._stretch = ([_Row(*row) for row in rows] for rows in saved["rows"])
        self._keys = {row.key for row in self._stretch}
        self._weights.load(saved["weights"])
        self._arrivals, self._stretches, self._newest, self._delay = saved["counts"]
