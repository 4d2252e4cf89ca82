"""Wald's sequential probability ratio test."""

import math

from streamsel import checks
from streamsel.sequential.ratio import RatioTest
from streamsel.sequential.verdict import Verdict


class SPRT(RatioTest):
    """Wald's test of an error rate, which stops as soon as the trials so far decide it.

    That is when the count of failures leaves the band between two parallel lines.

    Parameters
    ----------
    p0, p1
        The error rate to accept, and the higher one to reject.
    alpha, beta
        It rejects a rate of `p0` or less with a chance of at most alpha / (1 - beta), and
        accepts one of `p1` or more with at most beta / (1 - alpha) (Wald, Sequential Analysis).

    Examples
    --------
    >>> test = SPRT(p0=0.1, p1=0.2)
    >>> while test.verdict is None:
    ...     _ = test.update(False)
    >>> test.verdict, test.n
    (<Verdict.ACCEPT: 'accept'>, 25)
    """

    def __init__(self, p0: float, p1: float, alpha: float = 0.05, beta: float = 0.05) -> None:
        super().__init__(checks.probability("p0", p0), checks.probability("p1", p1), alpha, beta)
        if alpha + beta >= 1:
            raise ValueError(f"alpha + beta must be below 1, not {alpha + beta:g}")
        per_success = math.log1p(-p0) - math.log1p(-p1)
        per_failure = math.log(p1 / p0) + per_success
        self._slope = per_success / per_failure
        self._accept_at = math.log(beta / (1 - alpha)) / per_failure
        self._reject_at = math.log((1 - beta) / alpha) / per_failure

    @property
    def false_accept_bound(self) -> float:
        return self.beta / (1 - self.alpha)

    def count(self, loss: float) -> Verdict | None:
        if self.verdict is None:
            self.n += 1
            self.failures += loss
            excess = self.failures - self._slope * self.n
            if excess >= self._reject_at:
                self.verdict = Verdict.REJECT
            elif excess <= self._accept_at:
                self.verdict = Verdict.ACCEPT
        return self.verdict

    def boundaries(self, n: int) -> tuple[float, float]:
        """The counts of failures at which it accepts and rejects after `n` trials."""
        return self._accept_at + self._slope * n, self._reject_at + self._slope * n

    def expected_trials(self, rate: float | None = None) -> float:
        """Wald's approximation, which ignores overshoot; by default for the slowest rate."""
        rate = self._slope if rate is None else checks.within("rate", rate, 0, 1)
        if self.verdict is not None:
            return 0.0
        accept, reject = self.boundaries(self.n)
        below = self.failures - accept
        above = reject - self.failures
        drift = rate - self._slope
        if abs(drift) < 1e-6 * self._slope:
            return below * above / (rate * (1 - rate))
        behind = below if drift > 0 else above
        ahead = above if drift > 0 else below
        tilt = self._tilt(rate)
        ends_ahead = math.expm1(-tilt * behind) / math.expm1(-tilt * (behind + ahead))
        return (ends_ahead * (ahead + behind) - behind) / abs(drift)

    def _tilt(self, rate: float) -> float:
        """The t > 0 with E exp(-t * step) = 1, for steps signed to drift upwards."""
        slope = self._slope
        if rate < slope:
            rate = 1 - rate
            slope = 1 - slope
        low = 1e-9
        high = 700 / slope
        for _ in range(24):
            tilt = math.sqrt(low * high)
            if rate * math.expm1(tilt * (slope - 1)) + (1 - rate) * math.expm1(tilt * slope) < 0:
                low = tilt
            else:
                high = tilt
        return low
