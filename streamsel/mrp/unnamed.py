"""Finds the customers and the times of a table whose caller did not name those columns.

Rows of one customer, or of one day, are alike. Taken as independent, they let chance pass for a
state.
"""

import logging
from collections.abc import Collection
from typing import Any

import numpy as np

from streamsel import frames
from streamsel.arrays import Array
from streamsel.cells import TIME_WORDS, Column, names_unit_ids, words_of
from streamsel.frames import Frame
from streamsel.mrp.order import comparable_times, is_by_trajectory

log = logging.getLogger("streamsel")

FEWEST_UNITS = 20  # with fewer, the column may hold kinds of customer
_TIME_WORDS = TIME_WORDS | {"period", "quarter", "year"}
_NEAR_ZERO = 0.1  # of where trajectories end


def units(frame: Frame, length: int, features: Collection[str] = ()) -> tuple[Any, Column] | None:
    """The name and the values of a column of ids, such as `customer`, that is no feature."""
    for name in frame.names or ():
        if name in features or not names_unit_ids(name):
            continue
        try:
            found = frames.labels(name, frame.column(name), length)
        except (TypeError, ValueError):  # a column that nobody asked for may hold anything
            continue
        if len(found.levels) >= FEWEST_UNITS:
            return name, found
    return None


def clock(frame: Frame, trajectories: Array, warns: bool) -> Any:
    """For rows that are sorted by trajectory, the name of a column of times that they share."""
    if not (trajectories.any() and is_by_trajectory(trajectories)):
        return None
    doubtful = None
    for name in frame.names or ():
        try:
            column = frame.column(name)
            if not _looks_like_time(name, column):
                continue
            times = comparable_times(column, len(trajectories))
        except (TypeError, ValueError):
            continue
        if not restarts(times, trajectories):
            continue
        if frames.as_array(column).dtype.kind in "iufm" and may_be_ages(times, trajectories):
            doubtful = doubtful or name
        else:
            return name
    if doubtful and warns:
        log.warning(
            "%r may be each trajectory's age, or a time that they share. If they share it, give "
            "time=%r, or chance may pass for a state",
            doubtful,
            doubtful,
        )
    return None


def may_be_ages(times: Array, trajectories: Array) -> bool:
    """Whether they start at about 0 in most trajectories, whose rows come together."""
    starts = np.flatnonzero(np.append(True, trajectories[1:] != trajectories[:-1]))
    numbers = times.astype(float)
    last = np.median(numbers[starts - 1])
    return bool(np.median(numbers[starts]) <= max(_NEAR_ZERO * last, 1))


def restarts(times: Array, trajectories: Array) -> bool:
    """Whether they run forward within each trajectory, and go back between many of them."""
    is_same = trajectories[1:] == trajectories[:-1]
    rises = times[1:] > times[:-1]
    falls = times[1:] < times[:-1]
    if is_same.all() or falls[is_same].any() or not rises[is_same].any():
        return False
    has_one_run_each = np.count_nonzero(~is_same) + 1 == len(np.unique(trajectories))
    return bool(has_one_run_each and falls[~is_same].mean() >= 0.5)


def _looks_like_time(name: Any, column: Any) -> bool:
    has_dates = str(getattr(column, "dtype", "")).lower().startswith("date")
    return has_dates or not words_of(name).isdisjoint(_TIME_WORDS)
