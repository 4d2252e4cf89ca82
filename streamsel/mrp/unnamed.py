"""Finds the customers and the times of a table whose caller did not name those columns.

Rows of one customer, or of one day, are alike. Taken as independent, they let chance pass for a
state.
"""

import contextlib
import logging
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from streamsel import frames
from streamsel.arrays import Array
from streamsel.cells import (
    PERIOD_WORDS,
    Column,
    are_days,
    are_likely_times,
    is_date,
    names_unit_ids,
    words_of,
)
from streamsel.frames import Frame
from streamsel.mrp.order import comparable_times, is_by_trajectory, time_order

log = logging.getLogger("streamsel")

_YEARS = 1900, 2200
_SWINGS = 4  # each way. What follows from an age seldom has so many
_unasked = contextlib.suppress(Exception)  # a column that nobody asked for may hold anything


class Units(NamedTuple):
    column: Any
    codes: Array  # of each row
    keys: list[Any]  # by code


class Layout(NamedTuple):
    trajectories: Column  # in that order
    order: Array | slice
    has_times: bool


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


def layout(
    frame: Frame, length: int, trajectory: Any, time: Any, found: Units | None, warns: bool
) -> Layout:
    """Rows that are sorted by trajectory are put in the order of a time that they share.

    A time that starts again with each of the units `found` shows those to be the trajectories.
    """
    trajectories = frame.trajectories(trajectory, length)
    if time is None and isinstance(trajectory, str):
        time = _clock(frame, trajectories.codes, warns)
    elif time is None and trajectory is None and found:
        time = _clock(frame, found.codes, warns)
        if time is not None:
            trajectories = Column(found.codes, found.keys)
    order = time_order(frame, time, length)
    return Layout(trajectories.at(order), order, time is not None)


def _clock(frame: Frame, trajectories: Array, warns: bool) -> Any:
    sure, doubtful = _clocks(frame, trajectories)
    if doubtful and warns and not sure:
        log.warning(
            "the rows are sorted by trajectory. If %r is a time that they share, name the "
            "trajectory and give time=%r, or chance may pass for a state",
            doubtful[0],
            doubtful[0],
        )
    return sure[0] if sure else None


def _clocks(frame: Frame, trajectories: Array) -> tuple[list[Any], list[Any]]:
    """The columns of shared times that start again with each trajectory, and possible ones.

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
                columns = map(frame.column, frame.names or ())
                (sure if is_dated or is_shared_time(times, columns) else doubtful).append(name)
    return sure, doubtful


def are_dates(numbers: Array) -> bool:
    """Years, days like 20240131 or times since 1970. Other numbers may be ages or durations."""
    if (numbers % 1).any():
        return are_likely_times(numbers)
    first, last = _YEARS
    are_years = bool(first <= numbers.min() and numbers.max() <= last)
    return are_years or are_days(numbers) or are_likely_times(numbers)


def is_shared_time(times: Array, columns: Iterable[Any]) -> bool:
    """Whether a column goes up and down with these times, alike for all, as the weather does."""
    order = np.argsort(times, kind="stable")
    is_same_time = np.diff(times[order]) == 0
    if is_same_time.mean() < 0.5:
        return False
    for column in columns:
        with _unasked:
            values = frames.as_array(column)
            if values.dtype.kind not in "iuf":
                values = frames.labels("", column, len(times)).codes
            changes = np.diff(np.nan_to_num(values[order].astype(float)))
            swings = min(np.count_nonzero(changes > 0), np.count_nonzero(changes < 0))
            if swings >= _SWINGS and not changes[is_same_time].any():
                return True
    return False


def restarts(times: Array, trajectories: Array) -> bool:
    """Whether they run forward within each trajectory, and go back between many of them."""
    is_same = trajectories[1:] == trajectories[:-1]
    rises = times[1:] > times[:-1]
    falls = times[1:] < times[:-1]
    if is_same.all() or falls[is_same].any() or not rises[is_same].any():
        return False
    has_one_run_each = np.count_nonzero(~is_same) + 1 == len(np.unique(trajectories))
    return bool(has_one_run_each and falls[~is_same].mean() >= 0.5)
