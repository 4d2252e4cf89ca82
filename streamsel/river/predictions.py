"""Keeps what the models predicted until the label comes, and hands rows on in their own order."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from streamsel.arrays import Array
from streamsel.river.matching import Matcher

log = logging.getLogger("streamsel")

_FIRST_WAIT = 1000  # rows, before it is clear how late labels can be
_WARN_AFTER = 1000  # labels in a row with no prediction


@dataclass(slots=True)
class Row:
    """Models are named as in events. An answer or a mark of None is a failure."""

    number: int
    answers: dict[int | str, Any]
    marks: dict[int | str, Any] = field(default_factory=dict)  # what the metric made of them
    weight: float = 1.0


class Predictions:
    """One class's labels often come sooner, so the first rows to be labelled are no fair sample."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._matcher = Matcher(most)
        self._waiting: dict[int, Row] = {}
        self._labelled: dict[int, Row] = {}  # and not yet handed on
        self._next = 0  # to hand on
        self._longest_lag = 0.0
        self.usual_lag = 0.0
        self.unmatched = 0
        self._unmatched_in_a_row = 0
        self._latest: tuple[bytes, str] | None = None  # the last row and method, if no label came

    @property
    def count(self) -> int:
        return self._matcher.count

    def is_repeat(self, sketched: Array, method: str) -> bool:
        """Whether this asks for a label where the last call asked for chances, or the reverse."""
        latest = self._latest
        if not (latest and latest[1] != method and latest[0] == sketched.tobytes()):
            return False
        self._latest = None
        return True

    def add(self, sketched: Array, method: str, answers: dict[int | str, Any]) -> None:
        self._latest = sketched.tobytes(), method
        self._waiting[self.count] = Row(self.count, answers)
        if (oldest := self._matcher.add(sketched)) is not None:
            del self._waiting[oldest]

    def add_labelled(self, answers: dict[int | str, Any]) -> Row:
        """A row that arrives with its label, and so says nothing of how late later ones are."""
        row = Row(self.count, answers)
        self._labelled[row.number] = row
        self._matcher.skip()
        return row

    def match(self, sketched: Array) -> Row | None:
        self._latest = None
        if (match := self._matcher.match(sketched)) is None:
            self._note_unmatched()
            return None
        number = match.number
        if not match.is_sure:
            del self._waiting[number]
            self._note_unmatched()
            return None
        self._unmatched_in_a_row = 0
        lag = self.count - 1 - number
        self._longest_lag = max(lag, 0.9999 * self._longest_lag)
        self.usual_lag += (lag - self.usual_lag) / 20
        self._labelled[number] = self._waiting.pop(number)
        return self._labelled[number]

    def _note_unmatched(self) -> None:
        self.unmatched += 1
        self._unmatched_in_a_row += 1
        if self._next in self._waiting:  # it was probably this row's, so do not wait for that
            self._next += 1
        if self._unmatched_in_a_row == _WARN_AFTER:
            log.warning(
                "%d labels in a row could not be matched to a prediction, so they teach the models "
                "but cannot change the champion. Predict each row first, give rows a feature that "
                "tells them apart, or raise max_pending",
                _WARN_AFTER,
            )

    def in_order(self, row: Row) -> Iterator[Row]:
        """After `row` has its marks: the rows that no earlier one is worth waiting for."""
        if row.number < self._next:
            yield self._labelled.pop(row.number)
        is_early = self.count - self._matcher.first < _FIRST_WAIT
        wait = _FIRST_WAIT if is_early else 1.25 * self._longest_lag + 2
        oldest = self.count - min(wait, self._most)
        while self._next < self.count:
            number = self._next
            if number in self._waiting and number >= oldest:
                return
            self._next += 1
            if due := self._labelled.pop(number, None):
                yield due
