"""The statistics of some mappings over the observations since a given moment."""

from collections.abc import Hashable, Iterable

import numpy as np

from streamsel.arrays import Array, grown
from streamsel.mrp.digest import digest
from streamsel.mrp.reader import Cells
from streamsel.mrp.states import from_json, to_json
from streamsel.mrp.table import Table
from streamsel.snapshots import Json

_PAIRS_A_STATE = 50
_JOINT_STATES, _JOINT_CODES, _JOINT_PAIRS = 50_000, 500_000, 200_000
_LEVELS = 64


class Window:
    """Beside a table for each mapping it keeps a joint one, of the product of them all.

    That shows how two mappings relate. It stops growing at a limit, and from then on covers only
    the earlier observations.
    """

    def __init__(self, names: Iterable[str], lookahead: int, max_states: int) -> None:
        self.names = list(names)
        self.tables = {name: Table(lookahead) for name in self.names}
        self.joint = Table(lookahead)
        self.set_aside: dict[str, str] = {}
        self.observations = 0
        self.origin = 0.0  # the tables hold rewards less this
        self._lookahead = lookahead
        self._max_states = max_states
        self._steps = np.zeros(0, dtype=np.intp)  # by slot, how many recent states are known
        self._levels = np.zeros(0)  # the lowest distinct rewards

    def add(self, cells: Cells, rewards: Array, slots: Array) -> None:
        if not self.observations:
            self.origin = float(np.median(rewards))
        self._steps = grown(self._steps, slots.max() + 1)
        batch = digest(cells, rewards - self.origin, slots, self._steps, self._lookahead)
        joining = not self._joint_is_full()
        vectors = np.zeros((len(self.names), cells.size if joining else 0), dtype=np.int32)
        for place, name in enumerate(self.names):
            if table := self.tables.get(name):
                of_cell, states = cells.states(name)
                of_cell = table.encode(states)[of_cell]
                table.add(of_cell, batch)
                if joining:
                    vectors[place] = of_cell
        if joining:
            self.joint.add(self.joint.encode(_as_keys(vectors.T)), batch)
        self._steps[batch.slots] = batch.steps
        self._count(len(rewards), rewards)

    def end(self, slots: list[int]) -> None:
        self._steps[[slot for slot in slots if slot < len(self._steps)]] = 0

    def absorb(self, other: "Window", theirs: Array, ours: Array) -> None:
        """Add the other's observations, as coming after ours. The arrays translate its slots."""
        if not self.observations:
            self.origin = other.origin
        shift, vectors = other.origin - self.origin, other.joint_codes()
        for name, reason in other.set_aside.items():
            self._put_aside(name, reason)
        for name, table in self.tables.items():
            codes = table.encode(list(other.tables[name].codes))
            table.absorb(other.tables[name], codes, shift, theirs, ours)
            vectors[name] = codes[vectors[name]]
        if not self._joint_is_full():
            keys = _as_keys(np.column_stack([vectors[name] for name in self.names]))
            self.joint.absorb(other.joint, self.joint.encode(keys), shift, theirs, ours)
        self._steps = grown(self._steps, ours.max(initial=0) + 1)
        self._steps[ours] = other._steps_of(theirs)
        self._count(other.observations, other._levels)

    def joint_codes(self) -> dict[str, Array]:
        """For each mapping, its code for each state of the joint table."""
        return dict(zip(self.names, self._joint_vectors().T, strict=True))

    @property
    def resolution(self) -> float:
        """The smallest step between rewards, as far as the lowest ones show it."""
        return float(np.diff(self._levels).min()) if len(self._levels) > 1 else 1.0

    def _joint_vectors(self) -> Array:
        packed = b"".join(self.joint.codes)  # type: ignore[arg-type]
        return np.frombuffer(packed, dtype=np.int32).reshape(-1, len(self.names)).astype(np.intp)

    def _joint_is_full(self) -> bool:
        most = min(_JOINT_STATES, _JOINT_CODES // len(self.names))
        return len(self.joint.codes) > most or self.joint.transitions.size > _JOINT_PAIRS

    def _count(self, observations: int, rewards: Array) -> None:
        self.observations += observations
        if len(self._levels) == _LEVELS:
            rewards = rewards[rewards < self._levels[-1]]
        self._levels = np.union1d(self._levels, rewards)[:_LEVELS]
        for name, table in list(self.tables.items()):
            if len(table.codes) > self._max_states:
                self._put_aside(name, f"more than {self._max_states:,} states")
            elif table.transitions.size > (most := _PAIRS_A_STATE * self._max_states):
                self._put_aside(name, f"more than {most:,} distinct transitions")

    def _put_aside(self, name: str, reason: str) -> None:
        self.tables.pop(name, None)
        self.set_aside[name] = reason

    def _steps_of(self, slots: Array) -> Array:
        steps: Array = grown(self._steps, slots.max(initial=0) + 1)[slots]
        return steps

    def dump(self, slots: Array) -> Json:
        return {
            "names": self.names,
            "tables": {
                name: {"states": [to_json(state) for state in table.codes], **table.dump(slots)}
                for name, table in self.tables.items()
            },
            "joint": {"states": self._joint_vectors().ravel().tolist(), **self.joint.dump(slots)},
            "set_aside": self.set_aside,
            "observations": self.observations,
            "origin": self.origin,
            "steps": self._steps_of(slots).tolist(),
            "levels": self._levels.tolist(),
        }

    def load(self, saved: Json) -> None:
        for name, reason in saved["set_aside"].items():
            self._put_aside(name, reason)
        for name, table in saved["tables"].items():
            self.tables[name].load([from_json(state) for state in table["states"]], table)
        vectors = np.array(saved["joint"]["states"]).reshape(-1, len(self.names))
        self.joint.load(_as_keys(vectors), saved["joint"])
        self.observations, self.origin = saved["observations"], saved["origin"]
        self._steps = np.array(saved["steps"], dtype=np.intp)
        self._levels = np.array(saved["levels"], dtype=float)


def _as_keys(vectors: Array) -> list[Hashable]:
    packed = np.ascontiguousarray(vectors, dtype=np.int32)
    keys: list[Hashable] = packed.view(f"V{4 * packed.shape[1]}").ravel().tolist()
    return keys
