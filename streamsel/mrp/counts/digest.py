"""A batch, summed up once for all mappings.

Statistics are kept by unit. The first units are the batch's bundles; the rest stand for the recent
states, from earlier batches, of the trajectories in this one.
"""

from typing import NamedTuple

import numpy as np

from streamsel.arrays import Array
from streamsel.mrp.counts.folds import FOLDS
from streamsel.mrp.counts.moments import Moments


class Rows(NamedTuple):
    bundles: Array
    rewards: Array
    slots: Array
    weights: Array
    groups: Array
    stretches: Array


class Sums(NamedTuple):
    """As `Pairs` takes them."""

    units: Array
    columns: Array
    sums: Array


class Digest(NamedTuple):
    lags: list[Moments]  # by unit: the reward 0, 1, ... steps later
    transitions: Sums  # from unit to bundle
    groups: Sums
    stretches: Sums
    slots: Array  # the trajectories in the batch
    recent: Array  # for each of them, the units of its last steps, oldest first
    steps: Array  # and how many of those there are


def digest(rows: Rows, bundles: int, steps: Array, lookahead: int) -> Digest:
    """`steps` says, by slot, how many recent states are known."""
    depth = max(lookahead, 1)
    if (rows.slots[1:] < rows.slots[:-1]).any():
        is_small = len(steps) <= 2**16  # enough for a radix sort
        order = np.argsort(rows.slots.astype(np.uint16) if is_small else rows.slots, kind="stable")
        rows = Rows(*(part.take(order) for part in rows))
    slots = rows.slots
    firsts = np.flatnonzero(np.concatenate(([True], slots[1:] != slots[:-1])))
    lengths = np.diff(firsts, append=len(slots))
    present = slots[firsts]
    units = bundles + len(present) * depth

    # One line with, for each trajectory, its recent states (-1 if unknown) and then its rows.
    offsets = np.arange(1, len(present) + 1) * depth
    places = np.arange(len(slots)) + np.repeat(offsets, lengths)
    back = np.arange(-depth, 0)
    carried = np.arange(bundles, units).reshape(-1, depth)
    line = np.empty(len(slots) + carried.size, dtype=np.intp)
    line[places] = rows.bundles
    line[(firsts + offsets)[:, None] + back] = np.where(steps[present, None] >= -back, carried, -1)

    by_lag = [rows]  # each with the unit of that many steps before in place of its own bundle
    for lag in range(1, lookahead + 1):
        earlier = line[places - lag]
        by_lag.append(Rows(*(part[earlier >= 0] for part in rows._replace(bundles=earlier))))
    sizes = [bundles] + [units] * lookahead
    previous = line[places - 1]
    is_step = previous >= 0
    recent = line[(firsts + offsets + lengths)[:, None] + back]
    return Digest(
        [
            Moments.of(r.bundles, r.rewards, r.weights, n)
            for r, n in zip(by_lag, sizes, strict=True)
        ],
        _summed(
            previous[is_step], rows.bundles[is_step], [rows.weights[is_step]], (units, bundles)
        ),
        _by_fold(by_lag, [each.groups for each in by_lag], sizes),
        _by_fold(by_lag, [each.stretches for each in by_lag], sizes),
        present,
        recent,
        (recent >= 0).sum(axis=1),
    )


def _by_fold(by_lag: list[Rows], folds: list[Array], sizes: list[int]) -> Sums:
    parts = []
    for lag, rows in enumerate(by_lag):
        first = int(folds[lag].min(initial=FOLDS - 1))
        shape = sizes[lag], int(folds[lag].max(initial=first)) + 1 - first
        values = [rows.weights, rows.weights * rows.rewards]
        part = _summed(rows.bundles, folds[lag] - first, values, shape)
        parts.append(part._replace(columns=part.columns + np.intp(first + lag * FOLDS)))
    return Sums(*(np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)))


def _summed(units: Array, columns: Array, values: list[Array], shape: tuple[int, int]) -> Sums:
    """Equal pairs are put together, where many are likely to be equal."""
    if shape[0] * shape[1] >= 4 * len(units):
        return Sums(units, columns, np.array(values))
    places = units * shape[1] + columns
    sums = np.array([np.bincount(places, each) for each in values])
    pairs = np.flatnonzero(sums[0])
    return Sums(*np.divmod(pairs, shape[1]), sums.take(pairs, axis=1))
