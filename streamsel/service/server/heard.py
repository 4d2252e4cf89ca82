"""When a scorer last heard of each trajectory, and a device's latest value of each field."""

from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable
from typing import Any

from streamsel.snapshots import Json


class Heard:
    """Its clock runs only while the daemon is connected, so an outage lets nobody go."""

    def __init__(self) -> None:
        self.clock = 0.0
        self.times: OrderedDict[Hashable, float] = OrderedDict()  # the longest silent first
        self.latest: dict[Hashable, Json] = {}
        self.changed: set[Hashable] = set()  # since the checkpoint

    def note(self, key: Hashable) -> None:
        self.times[key] = self.clock
        self.times.move_to_end(key)
        self.changed.add(key)

    def forget(self, key: Hashable) -> None:
        self.times.pop(key, None)
        self.latest.pop(key, None)
        self.changed.add(key)

    @property
    def longest_silence(self) -> float:
        return self.clock - next(iter(self.times.values()), self.clock)

    def dump(self, keys: Collection[Hashable]) -> list[Any]:
        return [[key, self.times.get(key), self.latest.get(key)] for key in keys]

    def load(self, segments: Iterable[list[Any]]) -> None:
        rows = {key: (time, latest) for segment in segments for key, time, latest in segment}
        times = [(key, time) for key, (time, _) in rows.items() if time is not None]
        self.times = OrderedDict(sorted(times, key=lambda pair: pair[1]))
        self.latest = {key: latest for key, (_, latest) in rows.items() if latest}
