"""How a mapping does on folds whose rewards had no part in its states' means."""

import functools
from typing import Any

import numpy as np

from streamsel.arrays import Array, effective_count, ratio
from streamsel.mrp.counts.folds import FOLDS, FoldSums
from streamsel.mrp.counts.moments import FADED, Moments

FEWEST_FOLDS = 5  # of equal size, for holding one out to mean anything
_HEAVIEST = 3  # times the median
_MOST_SHRINKING = 20  # times, of the total, by capping the heavy
_FOLDS = np.arange(FOLDS)


class HeldOut:
    """Folds are groups of trajectories, or stretches of time if `is_time`."""

    def __init__(self, sums: FoldSums, is_time: bool) -> None:
        is_left = sums.n > FADED
        states, self._folds, self._n, self._totals = (part[is_left] for part in sums)
        self._states = np.cumsum(np.diff(states, prepend=states[:1]) > 0)
        self.is_time = is_time
        self._means = self._totals / self._n
        self._state_n = np.bincount(self._states, self._n)
        self._state_means = ratio(np.bincount(self._states, self._totals), self._state_n)
        self.codes = states[np.diff(states, prepend=-1) > 0]  # of the states that it knows
        self.sizes = np.bincount(self._folds, self._n, FOLDS)

    @property
    def weights(self) -> Array:
        """How much each fold has to say."""
        return self.sizes if self.is_time else _tempered(self.sizes)

    @property
    def effective_folds(self) -> float:
        return effective_count(self.weights)

    def losses(self) -> Array:
        """Each fold's squared error, less a part that is the same for every mapping."""
        predicted = self.predict(self.codes[self._states], self._folds)
        return np.bincount(self._folds, self._n * predicted * (predicted - 2 * self._means), FOLDS)

    def centred_losses(self) -> Array:
        """The same, if each fold's mean error were taken off its errors."""
        predicted = self.predict(self.codes[self._states], self._folds)
        errors = np.bincount(self._folds, self._totals - self._n * predicted, FOLDS)
        losses: Array = self.losses() - ratio(errors**2, self.sizes)
        return losses

    def mean_predictions(self) -> Array:
        """Of each fold."""
        predicted = self.predict(self.codes[self._states], self._folds)
        return ratio(np.bincount(self._folds, self._n * predicted, FOLDS), self.sizes)

    def predict(self, codes: Array, folds: Array) -> Array:
        """The reward of these states in these folds, going by the other folds."""
        # What lasts into the next stretch must not count as foresight.
        reach = 1 if self.is_time else 0
        states = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        return self._predicted(states, folds, _FOLDS - reach, _FOLDS + 1 + reach)

    def excess(self) -> float:
        """What holding out adds to the sum of squared errors.

        The later half of the stretches is predicted from the past only, and the earlier half from
        the future only. So a state that time has left behind, or not yet reached, is of no help.
        """
        if self.is_time:
            is_late = 2 * (self.sizes.cumsum() - self.sizes) >= self.sizes.sum()
            left_out = np.where(is_late, _FOLDS - 1, 0), np.where(is_late, FOLDS, _FOLDS + 2)
        else:
            left_out = _FOLDS, _FOLDS + 1
        misses = self._means - self._predicted(self._states, self._folds, *left_out)
        return float(self._n @ misses**2 - self._residuals @ (self._residuals / self._n))

    def _predicted(self, states: Array, folds: Array, starts: Array, ends: Array) -> Array:
        """Each state's mean, or else the overall one, without its fold's span from start to end."""
        starts = starts.clip(0, FOLDS)
        ends = ends.clip(0, FOLDS)
        totals = np.bincount(self._folds, self._totals, FOLDS)
        overall = _without(np.array([self.sizes, totals]), starts, ends)
        overall = np.where(overall[0] > FADED, ratio(overall[1], overall[0].clip(FADED)), 0)
        keys = self._states * FOLDS + self._folds
        first, last = (
            np.searchsorted(keys, states * FOLDS + bounds[folds]) for bounds in (starts, ends)
        )
        # Residuals sum to 0 in each state, so their running sum loses no precision.
        n, residuals = _between(np.array([self._n, self._residuals]), first, last)
        left = self._state_n[states] - n
        means = self._state_means[states] - residuals / left.clip(FADED)
        return np.where(left > FADED / 2, means, overall[folds])

    @functools.cached_property
    def _residuals(self) -> Array:
        residuals: Array = self._totals - self._n * self._state_means[self._states]
        return residuals

    @functools.cached_property
    def _spread(self) -> Array:
        """For each state, the chance that two of its observations are in different folds."""
        return 1 - np.bincount(self._states, (self._n / self._state_n[self._states]) ** 2)

    @functools.cached_property
    def _pulls(self) -> Array:
        """How far each entry moves its state's mean."""
        scales = self._state_n * np.sqrt(self._spread.clip(1e-9))
        pulls: Array = self._residuals / scales[self._states]
        return pulls

    def mean_variances(self) -> Array:
        """Of each state's mean, going by how the folds differ."""
        return np.bincount(self._states, self._pulls**2)

    def noise(self, moments: Moments) -> tuple[float, float]:
        """In the squares between states: as the folds show it, and for independent observations."""
        weights = self._state_n[self._states]
        shared = np.bincount(self._folds, weights * self._pulls)  # moves all states alike
        total = self.sizes.sum().clip(FADED)
        variances = np.where(self._spread > 1e-9, self._variances(moments), 0)
        independent = variances @ (1 - self._state_n / total)
        return float(weights @ self._pulls**2 - shared @ shared / total), float(independent)

    def _variances(self, moments: Moments) -> Array:
        return ratio(moments.m2[self.codes], (moments.n[self.codes] - 1).clip(1))

    def unevenness(self, moments: Moments) -> float:
        """In standard errors, how much more the folds differ than shuffled observations would.

        That is in their mean reward, in their mean error, or within states: whichever is most.
        """
        n = self._state_n
        variances = self._variances(moments)
        is_noisy = variances > 1e-20 * moments.overall_variance
        within = np.bincount(self._states, self._residuals**2 / self._n)[is_noisy]
        folds = np.bincount(self._states)[is_noisy]
        tests: list[tuple[Any, Any]] = [(within @ (1 / variances[is_noisy]), (folds - 1).sum())]
        is_used = self.sizes > 0
        centred = self._totals - self._n * self._totals.sum() / self._n.sum()
        for sums, variance in (
            (centred, moments.overall_variance),
            (self._residuals, n @ variances / n.sum() + 1e-20 * moments.overall_variance),
        ):
            by_fold = np.bincount(self._folds, sums, FOLDS)[is_used]
            squares = by_fold**2 @ (1 / self.sizes[is_used])
            tests.append((squares / variance if variance else 0.0, is_used.sum() - 1))
        return float(max((found - freedom) / (2 * freedom + 1) ** 0.5 for found, freedom in tests))

    def residual_persistence(self) -> float:
        """The correlation of each fold's mean error with the next one's."""
        is_used = self.sizes > 0
        residuals = np.bincount(self._folds, self._residuals, FOLDS)
        errors = residuals[is_used] / np.sqrt(self.sizes[is_used])
        return float(ratio(errors[1:] @ errors[:-1], errors @ errors))


def effective_groups(sizes: Array) -> float:
    """How many trajectories of equal length would be worth as much as ones of these sizes."""
    return effective_count(_tempered(sizes))


def _tempered(sizes: Array) -> Array:
    """So that one heavy trajectory, such as "guest", does not silence many others."""
    if not sizes.any():
        return sizes
    capped = np.minimum(sizes, _HEAVIEST * np.median(sizes[sizes > 0]))
    return capped if capped.sum() >= sizes.sum() / _MOST_SHRINKING else sizes


def _between(values: Array, starts: Array, ends: Array) -> Array:
    running = np.concatenate((np.zeros((len(values), 1)), values.cumsum(axis=1)), axis=1)
    sums: Array = running[:, ends] - running[:, starts]
    return sums


def _without(values: Array, starts: Array, ends: Array) -> Array:
    sums: Array = values.sum(axis=1, keepdims=True) - _between(values, starts, ends)
    return sums
