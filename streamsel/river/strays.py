"""Notices when labels of rows that were never predicted may be taking the place of others."""

import numpy as np

from streamsel.arrays import Array
from streamsel.river.sketch import WIDTH

_FIRST_LABELS = 20
_AT_ONCE = 3  # predictions before the first label
_LABELS_KEPT = 512
_MEMORY = 30  # labels
_SURE_RUN = 10


class Strays:
    """When an estimator enters service, labels of earlier rows are often still on their way.

    Where rows repeat, each of those takes a newer row's prediction, and every later label is then
    matched to one that was made too late. That is ruled out while each is as late as the first.
    """

    def __init__(self) -> None:
        self._labels = 0
        self._were_seen = False
        self._recent = np.full((_LABELS_KEPT, WIDTH), np.inf)
        self._repeats = 1.0  # the share of recent labels whose row was like an earlier one's
        self._run = 0  # of labels that were just as late as the first

    def add(self, sketch: Array, lag: int | None, first_lag: int, reach: Array) -> None:
        """`lag` is None if it had no match. Rows within `reach` of each other look the same."""
        self._labels += 1
        if lag is None and self._labels <= _FIRST_LABELS:
            self._were_seen = True
        self._run = self._run + 1 if lag == first_lag else 0
        if self._were_seen:
            is_repeat = (np.abs(self._recent - sketch) <= reach).all(axis=1).any()
            self._repeats += (is_repeat - self._repeats) / _MEMORY
            self._recent[self._labels % _LABELS_KEPT] = sketch

    def spoil_matches(self, first_lag: int, is_exact: bool) -> bool:
        """Behind a scaler early labels go unmatched anyway, but a pause shows none under way."""
        were_under_way = self._were_seen and (is_exact or first_lag <= _AT_ONCE)
        return were_under_way and self._repeats > 0.5 and self._run < _SURE_RUN
