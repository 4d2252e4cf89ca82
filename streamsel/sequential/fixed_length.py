"""The ratio test of Bergman and Rivest, "Picking the Best Expert from a Sequence", 21.3.1."""

import math

from streamsel import checks
from streamsel.sequential.ratio import RatioTest
from streamsel.sequential.verdict import Verdict


class FixedLength(RatioTest):
    """Takes `length` trials, and rejects if the share of failures reaches `threshold`.

    Where `n` or `threshold` is given, the attributes `alpha` and `beta` hold the bounds that are
    really kept.

    Parameters
    ----------
    p0, p1
        The error rate to accept, and the higher one to reject.
    alpha, beta
        The most chance of rejecting a rate of `p0`, and of accepting one of `p1`.
    n
        The length. By default it is the least that keeps to both.
    threshold
        By default Hoeffding's, p0 + sqrt(ln(1 / alpha) / 2n).

    Examples
    --------
    >>> FixedLength(p0=0.1, p1=0.2).expected_trials()
    600
    >>> round(FixedLength(p0=0.1, p1=0.2, n=400).beta, 2)
    0.3
    """

    def __init__(
        self,
        p0: float,
        p1: float,
        alpha: float = 0.05,
        beta: float = 0.05,
        n: int | None = None,
        *,
        threshold: float | None = None,
    ) -> None:
        super().__init__(p0, p1, alpha, beta)
        spread = math.sqrt(-math.log(alpha) / 2)
        needed = ((spread + math.sqrt(-math.log(beta) / 2)) / (p1 - p0)) ** 2
        self.length = math.ceil(needed) if n is None else checks.whole("n", n)
        if threshold is None:
            self.threshold = p0 + spread / math.sqrt(self.length)
        else:
            self.threshold = checks.finite("threshold", threshold)
            self.alpha = self._tail(self.threshold - p0)
        if n is not None or threshold is not None:
            self.beta = self._tail(p1 - self.threshold)

    def count(self, loss: float) -> Verdict | None:
        if self.verdict is None:
            self.n += 1
            self.failures += loss
            if self.n >= self.length:
                failed = self.failures >= self.threshold * self.n
                self.verdict = Verdict.REJECT if failed else Verdict.ACCEPT
        return self.verdict

    def expected_trials(self, rate: float | None = None) -> float:
        return self.length - self.n

    def _tail(self, gap: float) -> float:
        return math.exp(-2 * self.length * max(gap, 0) ** 2)
