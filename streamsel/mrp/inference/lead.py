"""Whether one mapping predicts better than another, beyond noise and up to now."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamsel.arrays import Array, ratio
from streamsel.mrp.counts.folds import FOLDS
from streamsel.mrp.counts.window import Window
from streamsel.mrp.inference.folding import Folding
from streamsel.mrp.inference.held_out import FEWEST_FOLDS, HeldOut

_ALPHA = 0.05
_FEWEST_OBSERVATIONS = 30
_SHARPEST_AT = 100  # observations, for the bound that holds at every moment
_PERSISTENCE_BY_CHANCE = 0.1
_PERSISTENCE_UNSEEN = 1.6  # times what so few stretches show
_MOST_PERSISTENCE = 0.95
_SMALL_TRAJECTORY = 10  # times fewer observations than all have together
_FADED_LEAD = 10  # times less than the whole gap
_DISAGREEMENT = 3.2  # standard errors
_LATEST_SPANS = 16, 32, 64, 128, 256, 512
_LATEST_STRETCHES = 2, 3, 5, 8  # the very last may have just begun


@dataclass(frozen=True, slots=True)
class Lead:
    """Whether the best mapping is ahead by more than noise. `MRPScorer.lead` gives one.

    Attributes
    ----------
    best, rival
        The names of the best mapping and of its closest rival, which is None if it has none.
    gap, standard_error
        How much higher the rival's mse is on held-out observations, and the error of that.
    clear, verdict
        Whether it is clearly ahead of every rival, and the same as "clear" or "undecided".

    Examples
    --------
    >>> import random
    >>> from streamsel import MRPScorer
    >>> noise = random.Random(0)
    >>> scorer = MRPScorer({"one": lambda n: 0, "parity": lambda n: n % 2})
    >>> scores = scorer.consume((n, noise.gauss(n % 2, 1)) for n in range(2000))
    >>> lead = scorer.lead()
    >>> lead.best, lead.rival, lead.verdict
    ('parity', 'one', 'clear')
    """

    best: str
    rival: str | None
    gap: float
    standard_error: float
    clear: bool

    @property
    def verdict(self) -> str:
        return "clear" if self.clear else "undecided"

    def __str__(self) -> str:
        if self.rival is None:
            return f"{self.best} has no rival"
        words = "is clearly ahead of" if self.clear else "is undecided against"
        return f"{self.best} {words} {self.rival} (gap {self.gap:.3g} ± {self.standard_error:.3g})"


class _Tested(NamedTuple):
    """A mapping on one kind of fold."""

    parts: Array  # each fold's, of the held-out mse summed over the lags
    held_out: HeldOut  # with no lag

    @classmethod
    def of(cls, lags: list[HeldOut]) -> "_Tested":
        parts = [ratio(lag.losses(), lag.sizes.sum()) for lag in lags if lag.sizes.any()]
        return cls(np.sum([np.zeros(FOLDS), *parts], axis=0), lags[0])


class _Gap(NamedTuple):
    size: float
    error: float
    parts: Array
    shares: Array  # of the observations, by fold
    freedom: float


def leads(window: Window, folding: Folding, best: str, rivals: list[str]) -> list[Lead]:
    """A lead is clear if it holds at other times, on other trajectories, and lately."""
    codes = window.joint.codes()
    # Stretches come first. The gap that is reported is the last: on groups, if there are enough.
    kinds = [True, False] if folding.has_groups else [True]
    ours = [_Tested.of(folding.held_out(best, is_time)) for is_time in kinds]
    rounding = 1e-13 * window.tables[best].lags[0].overall_variance
    found = []
    for rival in rivals:
        theirs = [_Tested.of(folding.held_out(rival, is_time)) for is_time in kinds]
        row_error = _row_error(window, codes, best, rival)
        gaps = [_gap(*pair, row_error) for pair in zip(ours, theirs, strict=True)]
        is_clear = window.folded >= _FEWEST_OBSERVATIONS and all(
            gap.size > _bound(window.folded, gap) + rounding for gap in gaps
        )
        if is_clear and not folding.has_groups:
            is_clear = _holds_in_each(folding, best, rival, rounding)
        if is_clear:
            usual = max(_earlier_error(gaps[0]), row_error)
            our_errors = _latest_errors(window, best, ours[-1])
            lately = _latest_errors(window, rival, theirs[-1]) - our_errors
            row_spread = usual * math.sqrt(ours[0].held_out.sizes.sum())
            has_turned = _has_turned(lately, gaps[-1].size, row_spread)
            is_clear = not (has_turned or _has_faded(gaps[0], usual))
        found.append(Lead(best, rival, gaps[-1].size, gaps[-1].error, is_clear))
    return found


def _gap(ours: _Tested, theirs: _Tested, row_error: float) -> _Gap:
    held_out = ours.held_out
    shares = ratio(held_out.weights, held_out.weights.sum())
    parts = shares * _by_fold(ours, theirs)
    size = float(parts.sum())
    folds = max(held_out.effective_folds, 2)
    variance = float(((parts - shares * size) ** 2).sum()) * folds / (folds - 1)
    if held_out.is_time:  # errors that outlast a stretch make the stretches worth fewer
        beyond_chance = held_out.residual_persistence() - _PERSISTENCE_BY_CHANCE
        persistence = min(max(_PERSISTENCE_UNSEEN * beyond_chance, 0), _MOST_PERSISTENCE)
        variance *= (1 + persistence) / (1 - persistence)
    error = max(math.sqrt(variance), row_error)
    return _Gap(size, error, parts, shares, held_out.effective_folds - 1)


def _by_fold(ours: _Tested, theirs: _Tested) -> Array:
    """The gap in each."""
    sizes = ours.held_out.sizes
    return ratio((theirs.parts - ours.parts) * sizes.sum(), sizes)


def _holds_in_each(folding: Folding, best: str, rival: str, rounding: float) -> bool:
    """For trajectories too few to test on: all that are not small must agree."""
    ours, theirs = (_Tested.of(folding.held_out(name, is_time=False)) for name in (best, rival))
    sizes = ours.held_out.sizes
    gaps = _by_fold(ours, theirs)[sizes >= sizes.sum() / _SMALL_TRAJECTORY]
    return len(gaps) < 2 or bool((gaps > rounding).all())


def _bound(observations: int, gap: _Gap) -> float:
    """Robbins' normal mixture, which holds however often it is read, widened as Student's t is."""
    if gap.freedom < FEWEST_FOLDS - 1:
        return math.inf
    growth = observations / _SHARPEST_AT
    square = (1 + 1 / growth) * (math.log1p(growth) - 2 * math.log(_ALPHA))
    exponent = square * (gap.freedom - 1.5) / (gap.freedom - 1) ** 2  # after Wallace (1959)
    return gap.error * math.sqrt(gap.freedom * math.expm1(exponent))


def _earlier_error(gap: _Gap) -> float:
    """Of the gap, if all stretches differed as the earlier ones do. A turn cannot hide in it."""
    earlier = np.flatnonzero(gap.shares)
    earlier = earlier[: 3 * len(earlier) // 4]
    share = gap.shares[earlier].sum()
    deviations = gap.parts[earlier] - gap.shares[earlier] * gap.parts[earlier].sum() / share
    return math.sqrt(deviations @ deviations / share)


def _has_faded(gap: _Gap, usual_error: float) -> bool:
    """Whether the lead is gone in the last few stretches, by more than stretches differ."""
    used = np.flatnonzero(gap.shares)
    for count in _LATEST_STRETCHES:
        share = gap.shares[used[-count:]].sum()
        lately = gap.parts[used[-count:]].sum() / share
        beyond_noise = gap.size - _DISAGREEMENT * usual_error / math.sqrt(share)
        if lately < min(gap.size / _FADED_LEAD, beyond_noise):
            return True
    return False


def _latest_errors(window: Window, name: str, tested: _Tested) -> Array:
    folds = window.latest_stretches() if tested.held_out.is_time else window.latest_groups
    predicted = tested.held_out.predict(window.tables[name].latest, folds)
    errors: Array = (window.latest - predicted) ** 2
    return errors


def _has_turned(gains: Array, gap: float, row_spread: float) -> bool:
    """Whether the rival has done better on the very latest observations, against all before."""
    for span in (gains[-length:] for length in _LATEST_SPANS):
        root = math.sqrt(len(span))
        is_behind = -span.mean() * root > _DISAGREEMENT / 2 * span.std()
        if is_behind and (gap - span.mean()) * root > _DISAGREEMENT * max(span.std(), row_spread):
            return True
    return False


def _row_error(window: Window, codes: dict[str, Array], first: str, second: str) -> float:
    """Of the gap, if observations were independent. It is the least that the folds may claim."""
    error = 0.0
    for lag, (n, mean, m2) in enumerate(window.joint.table.lags):
        if covered := n.sum():
            a, b = (window.tables[name].lags[lag].mean[codes[name]] for name in (first, second))
            difference = (b - a) * (2 * mean - a - b)
            spread = 4 * (b - a) ** 2 @ m2 + n @ (difference - n @ difference / covered) ** 2
            error += math.sqrt(spread / covered / window.tables[first].lags[lag].n.sum())
    # Weights that fade are worth twice their sum in equal ones.
    return error / math.sqrt(2) if window.settings.half_life else error
