"""Tells the log of input that did not count, at a bounded rate, with its commonest cause."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

log = logging.getLogger("streamsel")

_EVERY = 60.0  # seconds, for each name and kind
_MOST_LINES = 20  # in that time
_MOST_CAUSES = 100
_PARTICULARS = re.compile(r"(, not |: | from | on ).*|[0-9]+", re.DOTALL)


class Trouble(NamedTuple):
    name: str
    kind: str  # what became of it, such as "refused"
    reason: str
    times: int = 1


class Troubles:
    def __init__(self) -> None:
        self._counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._examples: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._told: set[tuple[str, str]] = set()  # in this round
        self._round_ends = 0.0

    def note(self, troubles: Iterable[Trouble]) -> None:
        for name, kind, reason, times in troubles:
            counts = self._counts[name, kind]
            cause = _PARTICULARS.sub("", reason)
            if cause not in counts and len(counts) >= _MOST_CAUSES:
                cause = ""
            counts[cause] += times
            self._examples[name, kind][cause] = reason

    def tell(self, clock: float) -> None:
        """The first of a kind is told at once."""
        if clock >= self._round_ends:
            self._round_ends = clock + _EVERY
            self._told = set()
        for key in [key for key in self._counts if key not in self._told]:
            if len(self._told) >= _MOST_LINES:
                return
            self._told.add(key)
            counts = self._counts.pop(key)
            [(cause, _)] = counts.most_common(1)
            example = self._examples.pop(key)[cause]
            shown = "".join(c if c.isprintable() else "?" for c in example[:300])
            log.warning("%s: %d %s, most often because %s", key[0], counts.total(), key[1], shown)
