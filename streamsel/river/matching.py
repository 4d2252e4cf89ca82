"""Finds the earlier prediction that a label belongs to.

river gives `learn_one` only the row, and a scaler in front changes it a little in between. So a
label goes to an identical row if there is one, and else to the likeliest: by how far rows usually
move, how late labels usually are, and in what order they come. All three are learned on the way.
Where several rows are likely, they are alike in features and in age, and one is as good as another.
"""

import math
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from streamsel.arrays import Array, grown
from streamsel.river.sketch import WIDTH
from streamsel.river.strays import Strays

_MEMORY = 100  # labels
_A_TRY = 40
# Distances, in a feature's mean deviations: between unrelated rows, and how far one row moves.
_APART = 1.6
_MOVES_TO_TRY = (0.15, 0.01, 0.5, 0.04, 0.003)
_LEAST_MOVE = 1e-6
_FREEDOM = 3
_TOO_RECENT = 1e-4
_LEAST_LIKENESS = 0.25  # the log odds by which labels must resemble their rows, on average
_REACH = 3  # moves, within which two rows look the same


class Match(NamedTuple):
    number: int
    is_sure: bool


class Matcher:
    """Rows are numbered as they are predicted. Of those with no label it holds the last `most`."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.count = 0
        self.first = 0  # the number of the first row that was added
        self._slots: OrderedDict[int, int] = OrderedDict()  # by number; slots are kept dense
        self._numbers = np.zeros(0, dtype=np.int64)
        self._sketches = np.zeros((0, WIDTH))
        self._identical: dict[bytes, dict[int, None]] = {}

        self._labels = 0
        self._last: int | None = -1  # the row of the latest label, if it was found
        self._first_lag = 0
        self._lags = _Histogram()
        self._steps = _Histogram()  # from one label's row to the next one's
        self._centre = np.zeros(WIDTH)
        self._spread = np.zeros(WIDTH)
        self._move = np.full(WIDTH, _MOVES_TO_TRY[0])
        self._likeness = 0.5
        self._matched_share = 0.9
        self._tries = 0
        self._unlike = 0  # labels while the likeness was too low
        self._previous = np.zeros(WIDTH)  # the latest label's sketch
        self._creeps = 0.0  # the share of labels far nearer to that than to their likely row
        self._strays = Strays()

    def add(self, sketch: Array) -> int | None:
        """Gives the number of the row that had to make way, if one did."""
        oldest = next(iter(self._slots)) if len(self._slots) == self._most else None
        if oldest is not None:
            self._remove(oldest)
        slot = len(self._slots)
        self._slots[self.count] = slot
        self._numbers = grown(self._numbers, slot + 1)
        self._sketches = grown(self._sketches, slot + 1)
        self._numbers[slot] = self.count
        self._sketches[slot] = sketch
        self._identical.setdefault(sketch.tobytes(), {})[self.count] = None
        self.count += 1
        return oldest

    def skip(self) -> None:
        """Number a row that needs no match. Only before the first `add`."""
        self._last = self.count
        self.count += 1
        self.first = self.count

    def match(self, sketch: Array) -> Match | None:
        """The label's row, which is then forgotten."""
        is_exact = sketch.tobytes() in self._identical
        number = self._find(sketch) if self._slots else None
        lag = None if number is None else self.count - 1 - number
        self._strays.add(sketch, lag, self._first_lag, _REACH * self._move * self._spread)
        if number is None:
            return None
        self._remove(number)
        return Match(number, is_sure=not self._strays.spoil_matches(self._first_lag, is_exact))

    def _find(self, sketch: Array) -> int | None:
        """The likeliest of the waiting rows, unless none is likely. It learns from the label."""
        if not self._labels:  # the first label is probably of the first row
            self._first_lag = self.count - 1 - self.first
            self._learn_order(np.array([self.first]), np.ones(1), 0.1)
        self._labels += 1
        rate = 1 / min(self._labels, 5 * _MEMORY)
        self._centre += rate * (sketch - self._centre)
        self._spread += rate * (np.abs(sketch - self._centre) - self._spread)
        identical = self._identical.get(sketch.tobytes())
        number = self._among_identical(identical) if identical else self._among_all(sketch)
        if not identical and self._is_trend(sketch):
            number = self._usual_row
        self._last = number
        self._previous = sketch
        return number

    @property
    def _usual_row(self) -> int:
        return self.count - 1 - self._first_lag

    def _is_trend(self, sketch: Array) -> bool:
        """A scaler makes all rows of a trend nearly one point, so that only order tells them apart.

        That order is known if a pause came before the first label.
        """
        if not self._first_lag or (slot := self._slots.get(self._usual_row)) is None:
            return False
        step = np.abs(sketch - self._previous).sum()
        gap = np.abs(sketch - self._sketches[slot]).sum()
        self._creeps += (bool(step < gap / 4) - self._creeps) / _A_TRY
        return self._creeps > 0.8

    def _among_identical(self, identical: dict[int, None]) -> int:
        numbers = np.fromiter(identical, np.int64)
        chances = self._prior(numbers) if len(numbers) > 1 else np.ones(1)
        self._learn_order(numbers, chances, 1 / _MEMORY)
        self._move = np.maximum(self._move * 0.9, _LEAST_MOVE)
        return int(numbers[chances.argmax()])

    def _among_all(self, sketch: Array) -> int | None:
        numbers = self._numbers[: len(self._slots)]
        varies = self._spread > 1e-12 * np.abs(self._centre)
        gaps = (self._sketches[: len(numbers), varies] - sketch[varies]) / self._spread[varies]
        squares = np.minimum(np.abs(gaps), 1e6) ** 2
        move = self._move[varies]
        # Student's densities in all features at once, for the same row and for an unrelated one.
        power = (_FREEDOM + len(move)) / 2
        same = _FREEDOM + squares @ move**-2
        unrelated = _FREEDOM + squares.sum(axis=1) / _APART**2
        odds = self._prior(numbers) * (unrelated / same) ** power * (_APART / move).prod()
        # Recent rows were scaled alike and so look near, but their models may have seen the label.
        odds[self.count - numbers < self._first_lag / 2] *= _TOO_RECENT
        total = float(odds.sum()) + 1e-300
        matched = total / (total + 1 / self._matched_share - 1)
        chances = odds * (matched / total)
        self._learn_order(numbers, chances, 1 / _MEMORY)
        seen = (chances * 2 * power / same) @ squares / move**2
        move = move * np.sqrt(1 + 0.1 * (np.minimum(seen, 10) - matched))
        self._move[varies] = np.clip(move, _LEAST_MOVE, _APART)
        self._matched_share += (min(max(matched, 0.5), 0.99) - self._matched_share) / _MEMORY
        self._follow_likeness(min(max(math.log(total), -2), 3))
        is_matched = matched > 0.5 and self._likeness > _LEAST_LIKENESS
        return int(numbers[odds.argmax()]) if is_matched else None

    def _follow_likeness(self, likeness: float) -> None:
        """Small steps do not find a distance that is far off, so while it is low, try others."""
        self._likeness += (likeness - self._likeness) / min(self._labels + 2, _A_TRY)
        if self._likeness <= _LEAST_LIKENESS:
            self._unlike += 1
            if not self._unlike % _A_TRY and self._likeness < _LEAST_LIKENESS / 3:
                self._tries += 1
                self._move[:] = _MOVES_TO_TRY[self._tries % len(_MOVES_TO_TRY)]
                self._likeness = 0.0

    def _prior(self, numbers: Array) -> Array:
        weights = self._lags.density(self.count - 1 - numbers)
        if self._last is not None:
            weights *= np.sqrt(self._steps.density(numbers - self._last))  # the two overlap
        prior: Array = weights / weights.sum()
        return prior

    def _learn_order(self, numbers: Array, chances: Array, rate: float) -> None:
        self._lags.add(self.count - 1 - numbers, chances, rate)
        if self._last is not None:
            self._steps.add(numbers - self._last, chances, rate)

    def _remove(self, number: int) -> None:
        slot = self._slots.pop(number)
        key = self._sketches[slot].tobytes()
        del self._identical[key][number]
        if not self._identical[key]:
            del self._identical[key]
        if slot < (end := len(self._slots)):
            self._sketches[slot] = self._sketches[end]
            self._numbers[slot] = self._numbers[end]
            self._slots[int(self._numbers[end])] = slot


class _Histogram:
    """Of whole numbers, the older ones fading: in bins that widen away from zero, and exactly."""

    _BINS = 256
    _EXACT = 1024  # values this far apart share a count, and the bins tell them apart

    def __init__(self) -> None:
        self._binned = np.zeros(self._BINS)
        self._exact = np.zeros(self._EXACT)

    def add(self, values: Array, chances: Array, rate: float) -> None:
        kept = 1 - rate * chances.sum()
        self._binned *= kept
        self._exact *= kept
        np.add.at(self._binned, _bins(values) + self._BINS // 2, rate * chances)
        np.add.at(self._exact, values % self._EXACT, rate * chances)

    def density(self, values: Array) -> Array:
        binned = self._binned[_bins(values) + self._BINS // 2] + 3e-3
        smooth = binned / np.maximum((1 + np.abs(values)) / 4, 1)
        density: Array = smooth + np.minimum(self._exact[values % self._EXACT], binned)
        return density


def _bins(values: Array) -> Array:
    bins: Array = np.rint(4 * np.log1p(np.abs(values))).astype(int) * np.sign(values)
    return bins
