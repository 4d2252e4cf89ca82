"""Finds the customers and the times of a table whose caller did not name those columns.

Rows of one customer, or of one day, are alike. Taken as independent, they let chance pass for a
state.
"""

import contextlib
import logging
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from streamsel import frames
from streamsel.arrays import Array
from streamsel.cells import (
    PERIOD_WORDS,
    are_days,
    are_likely_times,
    is_date,
    names_unit_ids,
    words_of,
)
from streamsel.frames import Frame
from streamsel.mrp.order import comparable_times, is_by_trajectory

log = logging.getLogger("streamsel")

_YEARS = 1900, 2200
_unasked = contextlib.suppress(Exception)  # a column that nobody asked for may hold anything


class Units(NamedTuple):
    column: Any
    codes: Array  # of each row
    keys: list[Any]  # by code


def units(
    frame: Frame, length: int, features: Collection[str] = (), first: int = 0
) -> Units | None:
    """Of a column of ids, such as `customer`, that is no feature.

    A row with no id is a unit of its own, named by its number. That of the first is `first`.
    """
    columns = {}
    for name in frame.names or ():
        if name not in features and names_unit_ids(name):
            with _unasked:
                columns[name] = frames.labels(name, frame.column(name), length)
    if not columns:
        return None
    name = max(columns, key=lambda each: len(columns[each].levels))
    codes, keys = columns[name]
    guests = np.flatnonzero(codes == keys.index(None)) if None in keys else codes[:0]
    codes = codes.astype(np.intp)
    codes[guests] = len(keys) + np.arange(len(guests))
    return Units(name, codes, [*keys, *(first + guests).tolist()])


def clock(frame: Frame, trajectories: Array, warns: bool) -> Any:
    """For rows that are sorted by trajectory, the name of the column of dates to order them by."""
    sure, doubtful = _clocks(frame, trajectories)
    if doubtful and warns and not sure:
        log.warning(
            "the rows are sorted by trajectory. If %r is a time that they share, give time=%r, "
            "or chance may pass for a state",
            doubtful[0],
            doubtful[0],
        )
    return sure[0] if sure else None


def warn_of_clock(frame: Frame, found: Units) -> None:
    """Steps follow the order of the rows unless their trajectory is named, so that must stay."""
    sure, doubtful = _clocks(frame, found.codes)
    if names := sure + doubtful:
        log.warning(
            "the rows are sorted by %r. Name it as the trajectory, and %r as the time if they "
            "share that, or chance may pass for a state",
            found.column,
            names[0],
        )


def _clocks(frame: Frame, trajectories: Array) -> tuple[list[Any], list[Any]]:
    """The columns of dates that start again with each trajectory, and those that may be such.

    There are none if any column of dates shows the rows to be in time order.
    """
    sure: list[Any] = []
    doubtful: list[Any] = []
    if not (trajectories.any() and is_by_trajectory(trajectories)):
        return sure, doubtful
    for name in frame.names or ():
        with _unasked:
            column = frame.column(name)
            has_dates = str(getattr(column, "dtype", "")).lower().startswith("date")
            if not has_dates and words_of(name).isdisjoint(PERIOD_WORDS):
                continue
            values = frames.as_array(column)
            try:
                times = comparable_times(column, len(trajectories))
            except ValueError:
                doubtful += [name] if is_date(values[0]) else []
                continue
            is_dated = are_dates(values) if values.dtype.kind in "iuf" else values.dtype.kind != "m"
            if is_dated and times[0] < times[-1] and (times[1:] >= times[:-1]).all():
                return [], []
            if restarts(times, trajectories):
                (sure if is_dated else doubtful).append(name)
    return sure, doubtful


def are_dates(numbers: Array) -> bool:
    """Years, days like 20240131 or times since 1970. Other numbers may be ages or durations."""
    if (numbers % 1).any():
        return are_likely_times(numbers)
    first, last = _YEARS
    are_years = bool(first <= numbers.min() and numbers.max() <= last)
    return are_years or are_days(numbers) or are_likely_times(numbers)


def restarts(times: Array, trajectories: Array) -> bool:
    """Whether they run forward within each trajectory, and go back between many of them."""
    is_same = trajectories[1:] == trajectories[:-1]
    rises = times[1:] > times[:-1]
    falls = times[1:] < times[:-1]
    if is_same.all() or falls[is_same].any() or not rises[is_same].any():
        return False
    has_one_run_each = np.count_nonzero(~is_same) + 1 == len(np.unique(trajectories))
    return bool(has_one_run_each and falls[~is_same].mean() >= 0.5)
