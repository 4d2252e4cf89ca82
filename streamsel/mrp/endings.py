"""Tells which trajectories of a finished log have ended, and how much the values hang on that."""

import copy
from typing import NamedTuple

import numpy as np

from streamsel.arrays import Array
from streamsel.mrp.scorer import MRPScorer

_USUAL_GAPS = 0.99
_SHORTEST_MONTH = 0.9  # of the longest
_MOST_MOMENTS_A_GAP = 1.5  # in a log whose trajectories all step together
_EM_ROUNDS = 100
_MATTERS = 0.1  # a change of the values
_MOSTLY = 0.2  # of the observations


class EndingsDoubt(NamedTuple):
    """The mean value of a state, if the trajectories that are still open go on or have ended."""

    if_open: float
    if_ended: float
    lacks_evidence: bool  # if they go on, nothing shows what follows much of the log


def longest_silence(
    gaps: Array, silences: Array, lengths: Array, span: float, moments: int
) -> float:
    """A trajectory that has been silent for longer when the log stops has ended.

    `gaps` lie between the steps of trajectories, which have these `silences` and `lengths`. The log
    has so many distinct `moments` in `span`.
    """
    pauses = gaps[gaps > 0]
    if not len(pauses):
        return 0.0
    usual = float(np.quantile(pauses, _USUAL_GAPS))
    if moments <= _MOST_MOMENTS_A_GAP * span / float(np.median(pauses)) + 1:
        return _SHORTEST_MONTH * usual  # all step together, so to miss a moment is to have ended
    # A step shows at once and an ending late, so waiting until each is sure would count too few.
    # As many are taken to have ended as the chance of ending, fitted by EM, gives for the steps.
    still_due = 1 - np.searchsorted(np.sort(gaps), silences) / len(gaps)
    chance = 0.5
    for _ in range(_EM_ROUNDS):
        chance = np.mean(chance / (chance + (1 - chance) * still_due)) / lengths.mean()
    ended = min(chance / (1 - chance) * (lengths.mean() - 1), 1)
    return min(float(np.quantile(silences, 1 - ended)), usual)


def endings_doubt(
    scorer: MRPScorer, mapping: str, discount: float, horizon: int | None
) -> EndingsDoubt | None:
    """None if the values would be much the same, had every trajectory ended with its last row."""
    closed = copy.copy(scorer)
    for key in list(closed.counter.trajectories.slots):
        closed.end(key)
    model = scorer.model(mapping)
    ended = closed.model(mapping)
    values = model.expected_values(discount, horizon)
    values_if_ended = ended.expected_values(discount, horizon)
    scale = model.counts @ np.abs(values)
    if model.counts @ np.abs(values - values_if_ended) <= _MATTERS * scale:
        return None
    total = model.counts.sum()
    unsure = model.counts @ model.unsure(discount, horizon)
    unsure_if_ended = ended.counts @ ended.unsure(discount, horizon)
    return EndingsDoubt(
        if_open=float(model.counts @ values / total),
        if_ended=float(model.counts @ values_if_ended / total),
        lacks_evidence=bool(unsure - unsure_if_ended >= _MOSTLY * total),
    )
