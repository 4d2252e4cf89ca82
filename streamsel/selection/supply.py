"""The user's candidates: drawn when needed, held while in the running, known by an index."""

import itertools
import json
import zlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeAlias

from streamsel.checks import brief
from streamsel.selection.events import C
from streamsel.selection.naming import Key, is_json, label, token
from streamsel.snapshots import Json, SnapshotError

Source: TypeAlias = Iterable[C] | Callable[[int], C]

_LONGEST_LIST = 1_000_000  # a longer sequence, such as a huge range, is read like an iterator


class Supply(Generic[C]):
    def __init__(self, source: Source[C], key: Key) -> None:
        if isinstance(source, str | bytes | Mapping):
            raise TypeError(
                f"candidates cannot be a {type(source).__name__}: "
                "give a list, an iterator or a factory(index)"
            )
        self._list: Sequence[C] | None = None
        self._factory: Callable[[int], C] | None = None
        self._iterator: Iterator[C] = iter(())
        if isinstance(source, Collection) and len(source) <= _LONGEST_LIST:
            self._list = tuple(source)
            self._iterator = iter(self._list)
        elif isinstance(source, Iterable):
            self._iterator = iter(source)
        elif callable(source):
            self._factory = source
        else:
            raise TypeError(f"candidates must be a list, iterator or factory, not {brief(source)}")
        self._key = key
        self.live: dict[int, C] = {}
        self.tried = 0
        self._waiting: OrderedDict[int, None] = OrderedDict()  # live, not yet with the strategy
        self._origins: dict[int, int] = {}  # index -> position in the source
        self._count = 0
        self._drawn = 0
        self._last: list[C] = []  # the latest draw, to check a restored source against
        self._dry = False
        self._forgot = False  # has a candidate gone that the list does not hold?
        self._digest = (0, 0)  # draws covered, and their checksum
        self._indexes: dict[Hashable, int] | None = None
        self._positions: dict[Hashable, int] | None = None

    @property
    def listed(self) -> int | None:
        return None if self._list is None else len(self._list)

    @property
    def has_more(self) -> bool:
        unread = not self._dry if self._list is None else self._drawn < len(self._list)
        return unread or bool(self._waiting)

    @property
    def waiting(self) -> Iterable[int]:
        return self._waiting.keys()

    def add(self, candidate: C) -> int:
        index = self._count
        if self._indexes is not None:
            self._indexes.setdefault(token(candidate, self._key), index)
        self._count += 1
        self.live[index] = candidate
        self._waiting[index] = None
        return index

    def can_draw(self) -> bool:
        return bool(self._waiting) or self._pull()

    def draw(self) -> int | None:
        if not (self._waiting or self._pull()):
            return None
        self.tried += 1
        return self._waiting.popitem(last=False)[0]

    def take(self, index: int) -> None:
        """Draw a given candidate out of turn, if it still waits."""
        if index in self._waiting:
            del self._waiting[index]
            self.tried += 1

    def release(self, index: int) -> None:
        candidate = self.live.pop(index)
        if self._origins.pop(index, None) is None or self._list is None:
            self._forgot = True
        if self._indexes is not None:
            name = token(candidate, self._key)
            if self._indexes.get(name) == index:
                del self._indexes[name]

    def find(self, candidate: object) -> int | None:
        """The candidate's index, drawing it if it is listed further on; None if it is not held."""
        name = token(candidate, self._key)
        if self._indexes is None:
            self._indexes = {token(c, self._key): i for i, c in reversed(self.live.items())}
        if name in self._indexes:
            return self._indexes[name]
        if self._positions is None:
            self._positions = {token(c, self._key): i for i, c in enumerate(self._list or ())}
        while name not in self._indexes and self._drawn <= self._positions.get(name, -1):
            self._pull()
        return self._indexes.get(name)

    def why_not_held(self, candidate: object) -> str:
        """After `find` failed. Raises unless the candidate may once have been in the running."""
        if token(candidate, self._key) in (self._positions or ()):
            return "late"
        if not self._forgot:
            raise ValueError(f"unknown candidate {brief(candidate)}: list it, or add it first")
        return "unknown"

    def __getstate__(self) -> Json:
        return vars(self) | {"_indexes": None, "_positions": None}  # they may hold ids

    def _pull(self) -> bool:
        try:
            candidate = self._factory(self._drawn) if self._factory else next(self._iterator)
        except StopIteration:
            self._dry = True
            return False
        self._dry = False
        self._origins[self.add(candidate)] = self._drawn
        self._drawn += 1
        self._last = [candidate]
        return True

    def dump(self) -> Json:
        if self._list is not None and self._key:
            objects = {id(c): c for c in self.live.values() if not is_json(c)}
            if len({json.dumps(label(c, self._key)) for c in objects.values()}) < len(objects):
                raise SnapshotError("two candidates have the same key: a restore could swap them")
        return {
            "live": [[i, self._origins.get(i), label(c, self._key)] for i, c in self.live.items()],
            "waiting": list(self._waiting),
            "last": [label(candidate, self._key) for candidate in self._last],
            "digest": self._list_digest(),
            "counts": [self._count, self._drawn, self.tried],
            "flags": [self._dry, self._forgot],
        }

    def load(self, state: Json, others: Iterable[C]) -> None:
        """Take the saved state back. `others` are the candidates from outside the source."""
        self._count, self._drawn, self.tried = state["counts"]
        self._dry, self._forgot = state["flags"]
        self._waiting = OrderedDict.fromkeys(state["waiting"])
        self._origins = {i: origin for i, origin, _ in state["live"] if origin is not None}
        labels = {origin: saved for _, origin, saved in state["live"] if origin is not None}
        labels.update((self._drawn - 1, saved) for saved in state["last"])
        redrawn = self._redraw(labels)
        self._last = [redrawn[self._drawn - 1]] if self._drawn else []
        digest = self._list_digest()
        if None not in (digest, state["digest"]) and digest != state["digest"]:
            raise SnapshotError("the candidates do not match the snapshot: earlier ones differ")
        offered = list(others)
        for index, origin, saved in state["live"]:
            self.live[index] = self._match(saved, offered) if origin is None else redrawn[origin]

    def refer_to(self, candidate: object) -> Json:
        for index, held in self.live.items():
            if held is candidate and not is_json(held):
                return {"index": index}
        return label(candidate, self._key)

    def look_up(self, reference: Json) -> object:
        """The inverse of `refer_to`. Of a released object only the key is left."""
        if "index" in reference:
            return self.live[reference["index"]]
        return next(iter(reference.values()))

    def _redraw(self, labels: dict[int, Json]) -> dict[int, C]:
        if self._factory:
            found = {position: self._factory(position) for position in sorted(labels)}
        else:
            draws = enumerate(itertools.islice(self._iterator, self._drawn))
            found = {position: candidate for position, candidate in draws if position in labels}
        for position, saved in labels.items():
            if position not in found or label(found[position], self._key) != saved:
                now = brief(found[position]) if position in found else "missing"
                raise SnapshotError(
                    f"the candidates do not match the snapshot: number {position + 1} "
                    f"was {brief(*saved.values())} and is now {now}"
                )
        return found

    def _match(self, saved: Json, offered: list[C]) -> Any:
        if "value" in saved:
            return saved["value"]
        matches = {id(c): c for c in offered if label(c, self._key) == saved}
        if len(matches) != 1:
            raise SnapshotError(
                f"the snapshot needs exactly one candidate with the key {brief(saved['key'])}, "
                f"in champion= or added=, and got {len(matches)}"
            )
        return next(iter(matches.values()))

    def _list_digest(self) -> int | None:
        """Covers the released draws too, so that a reordered list cannot skip a candidate."""
        if self._list is None:
            return None
        covered, checksum = self._digest
        for candidate in self._list[covered : self._drawn]:
            name = label(candidate, self._key) if self._key or is_json(candidate) else None
            checksum = zlib.crc32(json.dumps(name, sort_keys=True).encode(), checksum)
        self._digest = (self._drawn, checksum)
        return checksum
