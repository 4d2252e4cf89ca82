"""Which of a log's other columns may hold items, units or times, by name and first cells."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamsel.arrays import Array
from streamsel.cells import (
    EPOCH_UNITS,
    ID_WORDS,
    ITEM_WORDS,
    TIME_WORDS,
    as_label,
    is_date,
    unit_by_size,
    words_of,
)

CELLS_SEEN = 5000
_MOST_SUSPECTS = 8
_PEOPLE_WORDS = {"user", "customer", "visitor", "account", "member", "patient", "rater", "uid"}
_UNIT_WORDS = _PEOPLE_WORDS | {"session", "device", "unit"}
_KEY_WORDS = ID_WORDS | _UNIT_WORDS | ITEM_WORDS | {"test", "sample"}
_PERIOD_WORDS = TIME_WORDS | {"hour", "period", "phase", "stage"}
_FILLER_WORDS = ID_WORDS | {"at", "created", "number", "no", "index", "name"}
_AMOUNT_WORDS = {"tokens", "ms", "seconds", "latency", "cost", "length", "score", "duration"}
_LIKELY_SECONDS = 1e9, 2.2e9  # the years 2001 to 2039


class Suspect(NamedTuple):
    column: str
    is_time: bool

    @property
    def is_hinted(self) -> bool:
        return self.is_time or self.names_periods or bool(words_of(self.column) & _KEY_WORDS)

    @property
    def names_units(self) -> bool:
        return _is_named(self.column, _UNIT_WORDS)

    @property
    def names_people(self) -> bool:
        return _is_named(self.column, _PEOPLE_WORDS)

    @property
    def names_periods(self) -> bool:
        return _is_named(self.column, _PERIOD_WORDS)


def _is_named(column: str, kinds: set[str]) -> bool:
    words = words_of(column) - _FILLER_WORDS
    return bool(words) and words <= kinds


def suspect(name: str, values: Sequence[Any]) -> Suspect | None:
    """An amount is none: it may follow from the outcome."""
    values = values[:CELLS_SEEN]
    if any(isinstance(value, dict | list | np.ndarray) for value in values):
        return None
    filled = (value for value in values if as_label(value, name) is not None)
    texts = [text for value in filled if (text := str(value).strip())]
    if not texts:
        return None
    if all(map(is_date, texts[:20])):
        return Suspect(name, is_time=True)
    try:
        numbers = np.array([float(text.replace(",", ".")) for text in texts])
    except ValueError:
        return Suspect(name, is_time=False)
    if not np.isfinite(numbers).all():
        return None
    words = words_of(name)
    if _is_named(name, _PERIOD_WORDS) or (_are_epochs(numbers) and not words & _KEY_WORDS):
        return Suspect(name, is_time=True)
    if (numbers % 1).any() or words & _AMOUNT_WORDS:
        return None
    return Suspect(name, is_time=False) if words & _KEY_WORDS or _are_keys(numbers) else None


def _are_epochs(numbers: Array) -> bool:
    """Nobody said that these are times, and long ids are of their size, so fewer years count."""
    if (unit := unit_by_size(numbers.min())) is None:
        return False
    seconds = numbers / EPOCH_UNITS[unit]
    first, last = _LIKELY_SECONDS
    return bool(first < seconds.min() and seconds.max() < last)


def _are_keys(numbers: Array) -> bool:
    """They number things evenly, or come in runs, or repeat though they lie far apart."""
    counts = Counter(numbers.tolist()).values()
    span = np.ptp(numbers)
    is_numbering = len(counts) > 0.9 * span and max(counts) <= 3 * min(counts)
    if max(counts) > len(numbers) / 2:  # as an amount that is mostly 0
        return bool(is_numbering)
    has_runs = 2 * np.count_nonzero(np.diff(numbers)) < len(numbers)
    return bool(is_numbering or has_runs or len(counts) < min(0.1 * span, 0.75 * len(numbers)))


def likeliest(suspects: list[Suspect]) -> list[Suspect]:
    return sorted(suspects, key=lambda each: each.is_hinted, reverse=True)[:_MOST_SUSPECTS]
