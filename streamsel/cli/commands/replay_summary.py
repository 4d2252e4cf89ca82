"""A replay's result, in the log's own names and units."""

from dataclasses import replace
from typing import NamedTuple

from streamsel import Result
from streamsel.arrays import Array
from streamsel.selection.replay import Replay
from streamsel.snapshots import Json


class Units(NamedTuple):
    """The outcome column, and the way between its values and losses from 0 to 1."""

    kind: str
    column: str
    best: float
    worst: float

    @property
    def span(self) -> float:
        return abs(self.worst - self.best)

    def loss(self, values: Array) -> Array:
        return (values - self.best) / (self.worst - self.best)

    def value(self, loss: float) -> float:
        return self.best + loss * (self.worst - self.best)

    def interval(self, losses: tuple[float, float]) -> list[float]:
        return sorted(map(self.value, losses))


def in_units(result: Result[int], units: Units) -> Result[int]:
    low, high = units.interval(result.interval)
    return replace(
        result,
        loss=None if result.loss is None else units.value(result.loss),
        interval=(low, high),
    )


def summarize(replay: Replay, names: list[str], units: Units) -> Json:
    def estimate(loss: float | None, interval: tuple[float, float]) -> Json:
        return {
            units.kind: None if loss is None else units.value(loss),
            "interval": units.interval(interval),
        }

    result = replay.trace[-1]
    rival = replay.rival
    ranked = sorted(
        enumerate(replay.tallies),
        key=lambda item: (item[0] != result.champion, item[1].interval()[1]),
    )
    promotions = [
        {
            "candidate": names[event.candidate],
            "previous": names[event.previous],
            "rows_used": event.spent,
            "test": event.evidence.test,
            "advantage": [end * units.span for end in event.evidence.advantage or ()] or None,
        }
        for event in replay.promotions
    ]
    return {
        "champion": names[result.champion],
        "verdict": replay.verdict,
        "rival": None if rival is None else names[rival],
        "measure": units.kind,
        "column": units.column,
        **estimate(result.loss, result.interval),
        "rows_used": sum(tally.n for tally in replay.tallies),
        "candidates": [
            {"name": names[code], "rows_used": tally.n, **estimate(tally.mean, tally.interval())}
            for code, tally in ranked
        ],
        "promotions": promotions,
    }
