"""Metrics that are a mean over rows: Accuracy, LogLoss, MAE and their like."""

import math
from typing import Any

from river import metrics

from streamsel.river.measure import MEMORY, Comparison, Measure, Record

_HEADROOM = 10
_PEAK_FADE = 0.995
_LARGEST_LOSS = 1e90
_LEAST_CHANCE = 1e-15  # as in river
# Large errors are rare while they are under this share of the last few rows. A learner's are not.
_RARE = 0.3
_LAST_FEW = 20


class RowMean(Measure):
    """A mark is the row's loss."""

    def __init__(self, metric: Any) -> None:
        super().__init__()
        self._metric = metric.clone()
        self.is_bounded = isinstance(metric, metrics.Accuracy)
        self._is_log_loss = isinstance(metric, metrics.LogLoss | metrics.CrossEntropy)
        # Row by row, a root would turn a mean square into a mean absolute error.
        self._power = 2 if isinstance(metric, metrics.RMSE) else 1
        if not getattr(metric, "requires_labels", True):
            self.method = "predict_proba_one"
        self._usual = 0.0
        self._peak = 0.0
        self.ceiling = 1.0  # of what a row's loss counts in a model's form

    def mark(self, truth: Any, answer: Any) -> float | None:
        if self.is_bounded:
            return float(answer != truth)
        if self._is_log_loss:
            # river's own take every label but 0 for True, and a class left out for certain.
            chance = answer.get(truth, 0) / max(sum(answer.values()), 1)
            return -math.log(max(chance, _LEAST_CHANCE))
        loss: float | None
        try:
            self._metric.update(truth, answer)
            loss = self._metric.get() ** self._power
        except OverflowError:
            loss = math.inf
        except (ArithmeticError, TypeError, ValueError):
            loss = None
        if loss is not None and loss < _LARGEST_LOSS:
            self._metric.revert(truth, answer)
            return loss
        self._metric = self._metric.clone()
        return None if loss is None else _LARGEST_LOSS

    def follow(self, truth: Any, champion_mark: Any, marks: list[Any], weight: float) -> None:
        """The ceiling goes by the champion's usual loss, and by the rows that were hard for all."""
        super().follow(truth, champion_mark, marks, weight)
        if not self.is_bounded:
            least = min(marks)
            loss = least if champion_mark is None else champion_mark
            self._peak = max(self._peak * _PEAK_FADE, least)
            if self._usual:
                loss = min(loss, max(self.ceiling, 2 * self._peak))
            self._usual += (loss - self._usual) / min(self.rows, MEMORY / 10)
            self.ceiling = max(_HEADROOM * self._usual, 2 * self._peak, 1e-100)

    def clipped_loss(self, mark: float | None) -> float:
        return 1.0 if mark is None else min(mark / self.ceiling, 1.0)

    def plain_loss(self, mark: float) -> float:
        return mark

    def as_metric(self, loss: float) -> float:
        return 1 - loss if self.is_bounded else float(loss ** (1 / self._power))

    def new_record(self) -> Record:
        return _Means(self)

    def new_comparison(self, ours: Any, theirs: Any) -> Comparison:
        return _Losses()


class _Means(Record):
    """Its form is a short mean of clipped losses, plus a long mean of what was clipped off."""

    def __init__(self, measure: RowMean) -> None:
        super().__init__()
        self._measure = measure
        self._clipped = 1.0
        self._variance = 0.0
        self._loss = 0.0  # these two are the sums of a weighted mean
        self._weight = 0.0
        self._rows = 0
        self._large_errors = 1.0

    def add(self, mark: float | None, weight: float, rows: int) -> None:
        measure = self._measure
        weight /= measure.usual_weight or 1
        share = self._next_share(rows, measure.memory)
        gap = weight * measure.clipped_loss(mark) - self._clipped
        self._clipped += share * gap
        self._variance = (1 - share) * (self._variance + share * gap * gap)
        if mark is not None:
            self._loss += share * (weight * mark - self._loss)
            self._weight += share * (weight - self._weight)
            self._add_excess(weight * max(mark - measure.ceiling, 0))
        self.form = self._clipped + self.tail / measure.ceiling

    def _add_excess(self, excess: float) -> None:
        self._rows += 1
        self._large_errors += ((excess > 0) - self._large_errors) / _LAST_FEW
        if self._large_errors < _RARE:
            self.tail += (excess - self.tail) * 2 / (self._rows + 1)

    def forget(self) -> None:
        super().forget()
        self.tail /= 2

    @property
    def noise(self) -> float:
        n = min(self.scored, 2 * self._measure.memory) + 1
        return math.sqrt(self._variance / n) + 1 / n**2

    @property
    def metric(self) -> float | None:
        return self._measure.as_metric(self._loss / self._weight) if self._weight else None


class _Losses(Comparison):
    def __init__(self) -> None:
        self._totals = [0.0, 0.0]
        self._weight = 0.0

    def losses(
        self, ours: float | None, theirs: float | None, weight: float
    ) -> tuple[float | None, float | None]:
        if ours is not None and theirs is not None:
            self._totals[0] += weight * ours
            self._totals[1] += weight * theirs
            self._weight += weight
        return ours, theirs

    def means(self) -> tuple[float, float]:
        ours, theirs = (total / (self._weight or 1) for total in self._totals)
        return ours, theirs
