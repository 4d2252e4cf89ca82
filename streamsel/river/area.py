"""The area under the ROC curve, from a table of labels and fine bins of chance.

Only the order of a model's chances counts, so the bins have to tell apart those of a timid model,
which stay near the base rate, and those of a bold one, which crowd at 0 and 1.
"""

import bisect
import math
from typing import Any

import numpy as np

from streamsel.arrays import Array, ratio
from streamsel.river.class_metrics import Cell, ClassMetric

# In log odds they go from -700 to 36, as floats do, and are 0.008 apart at even odds.
_EDGES = [1 / (1 + math.exp(-4 * math.sinh(step / 512))) for step in range(-3000, 1480)]


class AreaUnderCurve(ClassMetric):
    """A table has a row for the negatives and one for the positives, and a column for each bin."""

    method = "predict_proba_one"

    def mark(self, truth: Any, answer: Any) -> Cell:
        chance = answer.get(self._metric.pos_val, 0.0)
        place = bisect.bisect_left(_EDGES, chance, hi=len(_EDGES) - 1)
        return (1 if self._class_of(truth) else 0), place

    def clipped_loss(self, mark: Cell | None) -> float:
        return 1.0 if mark is None else float(abs(mark[0] - _EDGES[mark[1]]))

    def new_table(self) -> Array:
        return np.zeros((2, len(_EDGES)))

    def size(self, table: Array) -> float:
        return float(table.sum())

    def total(self, table: Array, losses: Array) -> float:
        return float((table * losses).sum())

    def fade(self, table: Array, kept: float) -> None:
        table *= kept

    def value(self, table: Array) -> float:
        negatives, positives = table
        pairs = negatives.sum() * positives.sum()
        return float(positives @ _below(negatives) / pairs) if pairs else 0.0

    def row_losses(self, ours: Array, theirs: Array) -> Array:
        """A row's loss is the share of the other class that it is wrongly ranked against."""
        negatives, positives = ratio(ours, ours.sum()) + ratio(theirs, theirs.sum())
        wrong = np.array([_below(positives), _below(negatives[::-1])[::-1]])
        return ratio(wrong, wrong.max())


def _below(weights: Array) -> Array:
    """Of each bin, the weight in lower ones. A tie counts half."""
    below: Array = weights.cumsum() - weights / 2
    return below
