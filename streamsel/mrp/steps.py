"""Reads a user's table as checked steps, in time order."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from streamsel.arrays import Array
from streamsel.frames import Frame
from streamsel.mrp import unnamed
from streamsel.mrp.counts.folds import groups_of
from streamsel.mrp.order import time_order
from streamsel.mrp.reader import Reader, Readings


class Given(NamedTuple):
    """The arguments of `MRPScorer.update_many`."""

    observations: Any
    rewards: Any
    trajectories: Any
    ends: Any
    time: Any


class CheckedSteps(NamedTuple):
    readings: Readings
    rewards: Array
    keys: list[Hashable]  # of the trajectories
    of_row: Array  # each row's place among them
    last_rows: list[int]  # with which a trajectory ended
    groups: Array | None  # of customers who were not named as the trajectories


def read_steps(given: Given, reader: Reader, earlier: int) -> CheckedSteps:
    """`earlier` is the number of observations before these."""
    frame = Frame(given.observations)
    rewards = frame.rewards(given.rewards)
    length = len(rewards)
    of_row, keys = frame.trajectories(given.trajectories, length)
    time = given.time
    if time is None and isinstance(given.trajectories, str):
        time = unnamed.clock(frame, of_row, warns=not earlier)
    order = time_order(frame, time, length)
    last_rows = [] if given.ends is None else frame.last_rows(given.ends, of_row, order)
    readings = reader.read_many(frame, length)
    groups = None
    may_guess = given.trajectories is None and not reader.has_functions  # which may read any column
    if may_guess and (units := unnamed.units(frame, length, reader.fields, earlier)):
        groups = groups_of(units.keys)[units.codes[order]]
        if time is None and not earlier:
            unnamed.warn_of_clock(frame, units)
    return CheckedSteps(readings.at(order), rewards[order], keys, of_row[order], last_rows, groups)
