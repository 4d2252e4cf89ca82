"""What a strategy may see and do. It turns indexes back into the user's objects for events."""

import math
from dataclasses import asdict, fields, replace
from typing import Any, get_args

from streamsel.selection.events import Event, Evidence, LeaderChanged, Promoted, Rejected
from streamsel.selection.supply import Supply
from streamsel.selection.tickets import Tickets
from streamsel.snapshots import Json

_CANDIDATE_FIELDS = {"candidate", "previous", "champion"}


class Arena:
    """`budget`, `spent`, `cases`, `span` and `champion` are there to be read."""

    def __init__(
        self,
        supply: Supply[Any],
        tickets: Tickets,
        budget: int | None,
        cases: int | None,
        loss_range: tuple[float, float],
    ) -> None:
        self._supply = supply
        self._tickets = tickets
        self.budget = budget
        self.limit = math.inf if budget is None else budget
        self.cases = cases
        self.low = loss_range[0]
        self.span = loss_range[1] - loss_range[0]
        self.spent = 0
        self.champion: int | None = None
        self.events: list[Event] = []

    def draw(self) -> int | None:
        """The index of a new candidate, or None if there is none now."""
        return self._supply.draw()

    @property
    def has_more(self) -> bool:
        """Whether `draw` may give a candidate. A lazy source is hoped to, until it has not."""
        return self._supply.has_more

    @property
    def listed(self) -> int | None:
        """The number of candidates, where they came as a list."""
        return self._supply.listed

    def lead(self, index: int) -> None:
        """Make a candidate the champion without a test."""
        live = self._supply.live
        previous = None if self.champion is None else live[self.champion]
        self.champion = index
        self.events.append(LeaderChanged(live[index], previous, self.spent))

    def promote(self, index: int, evidence: Evidence) -> None:
        """Make a candidate the champion on a passed test. The former one stays until released."""
        assert self.champion is not None
        live, advantage = self._supply.live, evidence.advantage
        evidence = replace(
            evidence,
            loss=self.in_units(evidence.loss),
            champion_loss=self.in_units(evidence.champion_loss),
            advantage=advantage and (advantage[0] * self.span, advantage[1] * self.span),
        )
        self.events.append(Promoted(live[index], live[self.champion], evidence, self.spent))
        self.champion = index

    def reject(self, index: int, reason: str, *, release: bool = True) -> None:
        self.events.append(Rejected(self._supply.live[index], reason, self.spent))
        if release:
            self.release(index)

    def release(self, index: int) -> None:
        """Let go of a candidate for good. Outcomes still to come for it are late."""
        self._supply.release(index)
        self._tickets.close_lane(index)

    def in_units(self, loss: float) -> float:
        return self.low + loss * self.span

    def dump_events(self) -> list[Json]:
        """The events not yet handed over, each candidate as its index or else as its label."""
        return [
            {"event": type(event).__name__}
            | {field.name: self._dump_field(event, field.name) for field in fields(event)}
            for event in self.events
        ]

    def _dump_field(self, event: Event, name: str) -> object:
        value = getattr(event, name)
        if name in _CANDIDATE_FIELDS:
            return self._supply.refer_to(value)
        return asdict(value) if isinstance(value, Evidence) else value

    def load_events(self, saved: list[Json]) -> None:
        kinds = {kind.__name__: kind for kind in get_args(Event)}
        for event in saved:
            for name in _CANDIDATE_FIELDS & event.keys():
                event[name] = self._supply.look_up(event[name])
            if evidence := event.get("evidence"):
                advantage = evidence.pop("advantage")
                event["evidence"] = Evidence(**evidence, advantage=advantage and tuple(advantage))
            self.events.append(kinds[event.pop("event")](**event))
