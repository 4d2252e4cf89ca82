"""The open trajectories. Each has a slot: its row in the arrays of recent states."""

from collections.abc import Collection, Hashable

import numpy as np

from streamsel.arrays import Array, grown
from streamsel.mrp.counts.folds import groups_of


class Trajectories:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.slots: dict[Hashable, int] = {}
        # Slots that buffered observations still use, each with the time of its ending, or NaN.
        self.closed: dict[int, float] = {}
        self._size = 0
        self._groups = np.zeros(0, dtype=np.uint8)  # by slot
        self._ungrouped: dict[int, Hashable] = {}
        self._free: list[int] = []

    def make_room(self, keys: Collection[Hashable]) -> None:
        if len(self.slots) + len(keys) <= self.limit:
            return
        if len(self.slots) + sum(key not in self.slots for key in keys) > self.limit:
            raise ValueError(
                f"more than {self.limit:,} trajectories would be open: "
                "end those that are over, or raise max_trajectories"
            )

    def slot(self, key: Hashable) -> int:
        if (slot := self.slots.get(key)) is None:
            if self._free:
                slot = self._free.pop()
            else:
                slot = self._size
                self._size += 1
            self.slots[key] = slot
            self._ungrouped[slot] = key
        return slot

    def groups(self, slots: Array) -> Array:
        self.group_new_keys()
        groups: Array = self._groups[slots]
        return groups

    def group_new_keys(self) -> None:
        """All at once, which is faster than as each comes."""
        if self._ungrouped:
            self._groups = grown(self._groups, self._size)
            new = np.fromiter(self._ungrouped, np.intp, len(self._ungrouped))
            self._groups[new] = groups_of(list(self._ungrouped.values()))
            self._ungrouped = {}

    def close(self, key: Hashable, ended_at: float = np.nan) -> None:
        if key in self.slots:
            self.closed[self.slots.pop(key)] = ended_at

    def recycle(self) -> tuple[Array, Array]:
        """Free the closed slots. Gives them, and the times of their endings."""
        closed = self.closed
        self.closed = {}
        self._free += closed
        return np.array(list(closed), dtype=np.intp), np.array(list(closed.values()))
