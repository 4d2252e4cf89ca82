"""Tells, from the times in a finished log, which of its trajectories have ended."""

import numpy as np

from streamsel.arrays import Array

_USUAL_GAPS = 0.99
_SHORTEST_MONTH = 0.9  # of the longest
_MOST_MOMENTS_A_GAP = 1.5  # in a log whose trajectories all step together
_EM_ROUNDS = 100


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
