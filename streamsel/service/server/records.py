"""What the daemon stores: JSON records, each of one kind and for one name.

    setup          the config, and what was drawn at the first start
    checkpoint     the facts so far, summed up, and the caches
    journal        the facts of each commit since
    promotion      a selector's history
    history        a rollout's
    event          until the broker has taken it

Under the name "", the daemon keeps its client id, its filters and the names that it has announced.

Each large collection, such as sources or trajectories, is a further kind, kept as `Segments`.
"""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import msgspec

from streamsel.snapshots import Json

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

Records: TypeAlias = Mapping[str, Sequence[Any]]  # of one name: by kind, oldest first

_SPARE_ROWS = 64
_LARGEST_SEGMENT = 50_000


class Write(NamedTuple):
    """Add a record, unless `body` is None. Then `keep` only the newest so many of its kind."""

    name: str
    kind: str
    body: Any
    keep: int | None = None


class Segments:
    """Stores a collection by its changes, and never pauses to write all of it.

    A segment holds the rows that changed, and overrides earlier segments. Once half of the stored
    rows are out of date, a sweep begins: each segment carries a few other rows along, and when
    all have been carried, the segments from before the sweep are dropped.
    """

    def __init__(self, name: str, kind: str, stored: Records) -> None:
        self._name = name
        self._kind = kind
        self._rows = sum(segment["size"] for segment in stored.get(kind, ()))
        self._unswept: list[Any] | None = None
        self._sweep: list[int] = []  # the sizes of its segments
        self._is_outdated = False

    def write_all_again(self) -> None:
        """With the next writes, since the stored rows no longer fit."""
        self._is_outdated = True

    def writes(
        self,
        changed: Collection[K],
        keys: Collection[K],
        dump: Callable[[list[K]], Json],
        unhurried: bool,
    ) -> list[Write]:
        """`dump` gives the rows of some keys. With `unhurried`, a sweep goes on to its end."""
        is_half_stale = self._unswept is None and self._rows > 2 * len(keys) + _SPARE_ROWS
        if self._is_outdated or is_half_stale:
            unhurried |= self._is_outdated
            self._is_outdated = False
            self._unswept = list(keys)
            self._sweep = []
        due = dict.fromkeys(changed)
        if unswept := self._unswept:
            carried = len(unswept) if unhurried else 2 * len(changed)
            due.update(dict.fromkeys(unswept.pop() for _ in range(min(carried, len(unswept)))))
        writes = []
        rest = iter(due)
        while some := list(itertools.islice(rest, _LARGEST_SEGMENT)):
            writes.append(Write(self._name, self._kind, dump(some) | {"size": len(some)}))
        self._rows += len(due)
        if self._unswept is not None:
            self._sweep += [write.body["size"] for write in writes]
            if not self._unswept:
                writes.append(self._end_sweep())
        return writes

    def _end_sweep(self) -> Write:
        drop = Write(self._name, self._kind, None, keep=len(self._sweep))
        self._rows = sum(self._sweep)
        self._unswept = None
        self._sweep = []
        return drop


class Rows(Generic[K, V]):
    """A dict that notes its changes, to store them with each commit. Change it by its methods."""

    def __init__(
        self,
        name: str,
        kind: str,
        stored: Records,
        schema: Any,
        order: Callable[[tuple[K, V]], Any] = lambda row: row[0],
    ) -> None:
        """Segments do not keep the order of the rows, so `order` gives it back."""
        found: dict[K, V] = {}
        for segment in stored.get(kind, ()):
            for key, row in segment["rows"]:
                if row is None:
                    found.pop(key, None)
                else:
                    found[key] = msgspec.convert(row, schema)
        self.by_key = OrderedDict(sorted(found.items(), key=order))
        self._segments = Segments(name, kind, stored)
        self.changed: set[K] = set()

    def put(self, key: K, row: V) -> None:
        """As the last. It is stored as it will be at the commit."""
        self.by_key[key] = row
        self.by_key.move_to_end(key)
        self.changed.add(key)

    def pop(self, key: K) -> V:
        self.changed.add(key)
        return self.by_key.pop(key)

    def writes(self, unhurried: bool) -> list[Write]:
        writes = self._segments.writes(self.changed, self.by_key, self._dump, unhurried)
        self.changed = set()
        return writes

    def _dump(self, keys: list[K]) -> Json:
        return {"rows": msgspec.to_builtins([[key, self.by_key.get(key)] for key in keys])}
