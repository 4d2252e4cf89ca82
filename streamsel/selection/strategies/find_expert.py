"""Algorithm 1 of Bergman and Rivest, "Picking the Best Expert from a Sequence"."""

import math

from streamsel.selection.strategies.paper import PaperStrategy
from streamsel.sequential.fixed_length import FixedLength


class FindExpert(PaperStrategy):
    """Gives every challenger a test of the same length, L^2 trials with L = ceil(ln budget).

    It is Algorithm 1 of Bergman and Rivest, "Picking the Best Expert from a Sequence" (1996).

    Parameters
    ----------
    epsilon
        A challenger must beat the champion's rate p by half of this: a number, "scaled" for
        sqrt(4 p (1 - p) / L), or "printed" for the paper's sqrt(4 / L).
    alpha, beta
        The chances that a test rejects or accepts wrongly. Given either, the tests are as long
        as those demand, and the one left out is 1 / budget^2.

    Examples
    --------
    >>> from streamsel import select
    >>> result = select(
    ...     [0.5, 0.6, 0.01], loss=lambda trial: trial.case % 100 < 100 * trial.candidate,
    ...     budget=2000, strategy=FindExpert(), seed=1,
    ... )
    >>> result.champion
    0.01
    """

    name = "find-expert"

    def _new_test(self, p1: float) -> FixedLength:
        if self.epsilon == "printed":
            p0 = p1 - math.sqrt(4 / self._log_budget)
        else:
            p0 = max(p1 - self._scaled_gap(p1), p1 / 1000)
        if self.alpha or self.beta:
            return FixedLength(max(p0, 0), p1, *self._errors)
        # A short clean run must not unseat a champion whose long record is clean too.
        threshold = (p0 + p1) / 2 if self._champion_failures else 0
        return FixedLength(max(p0, 0), p1, n=self._log_budget**2, threshold=threshold)
