"""The product of all mappings, which shows how any two of them relate."""

from collections.abc import Hashable

import numpy as np

from streamsel.arrays import Array
from streamsel.mrp.counts.digest import Digest
from streamsel.mrp.counts.table import Table
from streamsel.snapshots import Json

_MOST_STATES = 50_000
_MOST_CODES = 500_000  # states times mappings
_MOST_PAIRS = 200_000


class Joint:
    """A table whose states are vectors of the mappings' codes.

    It stops growing at a limit, and from then on covers only the earlier observations.
    """

    def __init__(self, names: list[str], lookahead: int) -> None:
        self._names = names
        self.table = Table(lookahead)
        self._has_stopped = False  # before it was made smaller

    @property
    def is_full(self) -> bool:
        most = min(_MOST_STATES, _MOST_CODES // len(self._names))
        is_large = len(self.table.codes) > most or self.table.transitions.size > _MOST_PAIRS
        return is_large or self._has_stopped

    def of_only(self, names: list[str]) -> "Joint":
        """The product of some of its mappings."""
        joint = Joint(names, len(self.table.lags) - 1)
        slots = np.arange(len(self.table.recent))
        joint.absorb(self, self.codes(), 0.0, slots, slots)
        joint._has_stopped = self.is_full
        return joint

    def codes(self) -> dict[str, Array]:
        """For each mapping, its code for each joint state."""
        return dict(zip(self._names, self._vectors().T, strict=True))

    def add(self, codes: dict[str, Array], batch: Digest) -> None:
        """`codes` has, for each mapping still scored, its code for each bundle."""
        self.table.add(self._encode(codes, len(batch.lags[0].n)), batch)

    def absorb(
        self, other: "Joint", codes: dict[str, Array], shift: float, theirs: Array, ours: Array
    ) -> None:
        translated = self._encode(codes, len(other.table.codes))
        self.table.absorb(other.table, translated, shift, theirs, ours)

    def _encode(self, codes: dict[str, Array], size: int) -> Array:
        absent = np.zeros(size, dtype=np.int32)
        vectors = np.array([codes.get(name, absent) for name in self._names], dtype=np.int32)
        return self.table.encode(_as_keys(vectors.T))

    def _vectors(self) -> Array:
        packed = b"".join(self.table.codes)  # type: ignore[arg-type]
        return np.frombuffer(packed, dtype=np.int32).reshape(-1, len(self._names)).astype(np.intp)

    def dump(self) -> Json:
        states = self._vectors().ravel().tolist()
        return {"states": states, "has_stopped": self._has_stopped, **self.table.dump()}

    def load(self, saved: Json) -> None:
        self.table.load(_as_keys(np.array(saved["states"]).reshape(-1, len(self._names))), saved)
        self._has_stopped = saved["has_stopped"]


def _as_keys(vectors: Array) -> list[Hashable]:
    packed = np.ascontiguousarray(vectors, dtype=np.int32)
    keys: list[Hashable] = packed.view(f"V{4 * packed.shape[1]}").ravel().tolist()
    return keys
