"""A river metric as the loss of one row, and unbounded losses made comparable."""

import math
from typing import Any

from river import metrics

from streamsel.river.entrant import MEMORY

_HEADROOM = 10


class RowLoss:
    def __init__(self, metric: Any) -> None:
        if type(metric) is metrics.RMSE:
            metric = metrics.MSE()  # the same order; row by row, the root would make it MAE
        self._metric: Any = metric.clone()
        if not isinstance(metric, metrics.base.MeanMetric | metrics.Accuracy):
            raise ValueError(
                f"metric must be a mean over rows, such as Accuracy, LogLoss, MAE or MSE, "
                f"and {type(metric).__name__} is not"
            )
        self.bounded = isinstance(metric, metrics.Accuracy)
        self.needs_probabilities = not getattr(metric, "requires_labels", True)
        self._usual = 0.0
        self._rows = 0

    def __call__(self, truth: Any, prediction: Any) -> float:
        """Infinite for a prediction that is NaN."""
        if prediction != prediction:
            return math.inf
        if self.bounded:
            return float(prediction != truth)
        if self.needs_probabilities and not prediction:
            prediction = {truth: 0.5}  # a model that has not learned yet
        self._metric.update(truth, prediction)
        loss: float = self._metric.get()
        if not math.isfinite(loss):
            self._metric = self._metric.clone()
            return math.inf
        self._metric.revert(truth, prediction)
        return loss

    def follow(self, loss: float) -> None:
        """Take the champion's loss, which sets the scale. Outliers move it only so far."""
        if loss < math.inf:
            self._rows += 1
            loss = min(loss, _HEADROOM * self._usual) if self._usual else loss
            self._usual += (loss - self._usual) / min(self._rows, MEMORY / 10)

    def squashed(self, loss: float) -> float:
        if self.bounded or not loss or loss == math.inf:
            return min(loss, 1.0)
        return loss / (loss + _HEADROOM * self._usual)
