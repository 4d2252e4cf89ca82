"""The trials that are out, and the outcomes that wait for earlier ones.

Failures often take longer than successes, so the first outcomes to arrive are a flattering
sample. Each candidate's outcomes therefore queue in a lane, and leave it in the order of issue.
"""

from collections import defaultdict, deque
from typing import Any, TypeAlias

from streamsel.snapshots import Json

# [id, candidate index, position, loss]: a list, because one is made for every trial.
Ticket: TypeAlias = list[Any]
UNANSWERED = -1.0


class Tickets:
    def __init__(self) -> None:
        self.issued = 0
        self.open: dict[int, Ticket] = {}
        self.lanes: defaultdict[int, deque[Ticket]] = defaultdict(deque)

    def close_lane(self, index: int) -> None:
        """Make the candidate's open trials late."""
        if lane := self.lanes.pop(index, None):
            lane.clear()

    def dump(self) -> Json:
        queued = [ticket for lane in self.lanes.values() for ticket in lane]
        late = [ticket for ticket in self.open.values() if ticket[1] not in self.lanes]
        return {"issued": self.issued, "queued": sorted(queued), "late": late}

    def load(self, state: Json) -> None:
        self.issued = state["issued"]
        for ticket in state["queued"]:
            self.lanes[ticket[1]].append(ticket)
        everything = sorted(state["queued"] + state["late"])
        self.open.update((ticket[0], ticket) for ticket in everything if ticket[3] == UNANSWERED)
