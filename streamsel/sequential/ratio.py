"""What the two tests of one error rate have in common."""

from abc import ABC, abstractmethod

from streamsel import checks
from streamsel.sequential.verdict import Verdict


class RatioTest(ABC):
    """A test of "the error rate is at most p0" against "it is at least p1"."""

    def __init__(self, p0: float, p1: float, alpha: float, beta: float) -> None:
        self.p0 = checks.within("p0", p0, 0, 1)
        self.p1 = checks.within("p1", p1, 0, 1)
        if p0 >= p1:
            raise ValueError(f"p0 must be below p1, but p0 = {p0:g} and p1 = {p1:g}")
        self.alpha = checks.probability("alpha", alpha)
        self.beta = checks.probability("beta", beta)
        self.n = 0
        self.failures = 0.0
        self.verdict: Verdict | None = None

    @property
    def false_accept_bound(self) -> float:
        return self.beta

    def update(self, failed: float) -> Verdict | None:
        """Count one trial, from 0 (success) to 1 (failure). A verdict is final."""
        return self.count(checks.within("failed", failed, 0, 1))

    @abstractmethod
    def count(self, loss: float) -> Verdict | None:
        """`update` for a loss that is already checked."""

    @abstractmethod
    def expected_trials(self, rate: float | None = None) -> float:
        """The trials still to come, on average, if the true error rate is `rate`."""

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(p0={self.p0:.4g}, p1={self.p1:.4g}, n={self.n}, "
            f"failures={self.failures:g}, verdict={self.verdict})"
        )
