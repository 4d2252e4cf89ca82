"""Fits a level to each stretch of time.

A table has a row for each candidate and a column for each stretch, in three layers: the number of
outcomes, their total, and their squared deviations.
"""

import math
from typing import NamedTuple

import numpy as np

from streamsel.arrays import Array, ratio

SUSPECT = 1  # log odds, for levels that move
_USUAL_OUTCOMES = 10  # that the usual variance counts for, in a candidate's own
_PACES = 10.0 ** np.arange(-8, 1)  # the level's variance for each outcome, in usual variances
_LUCKS = np.array([0, 1.5, 5, 15])  # the variance of a stretch's luck, in that of its mean


class Variances(NamedTuple):
    between: float  # of the candidates' means
    within: float  # of a usual candidate's outcomes


class Stretches(NamedTuple):
    held: Array  # a table
    departed: Array  # one more row, whose counts already allow for its candidates' own means
    lengths: Array


class Levels(NamedTuple):
    means: Array  # over all outcomes they average 0
    precision: Array  # for a usual variance of 1
    usual_loss: float  # at level 0
    log_odds: float  # against a level that stands still


def fit_levels(stretches: Stretches, variances: Variances, has_luck: bool = False) -> Levels:
    """An outcome is taken for its candidate's mean, plus the stretch's level, plus noise.

    The means are normal, and the level is a random walk at the pace that fits best. With
    `has_luck`, a stretch may also be good or bad by itself, as when many meet the same hard cases.
    """
    held, departed, lengths = stretches
    table = np.append(held, departed[:, None], axis=1)
    information, pulls = _evidence(table, variances)
    if has_luck:
        information, pulls, luck_fits = _less_luck(information, pulls, lengths)
    else:
        information, pulls, luck_fits = information[None], pulls[None], np.zeros(1)

    steps = np.diff(np.eye(len(lengths)), axis=0)
    stiffness = steps.T / ((lengths[:-1] + lengths[1:]) / 2) @ steps
    precisions = information + stiffness / _PACES[:, None, None, None]  # by pace and luck
    precisions += 1e-6 * np.eye(len(lengths))  # in case all candidates are new
    levels = np.linalg.solve(precisions, pulls[None, :, :, None])[..., 0]
    fits = luck_fits + (levels * pulls).sum(axis=2) - np.linalg.slogdet(precisions)[1]
    fits -= len(steps) * np.log(_PACES)[:, None]
    best = np.unravel_index(fits.argmax(), fits.shape)

    means = math.sqrt(variances.within) * levels[best]
    average = means @ lengths / lengths.sum()
    return Levels(
        means=means - average,
        precision=precisions[best],
        usual_loss=float(ratio(table[1].sum(), table[0].sum()) + average),
        log_odds=float(fits[best] - fits[0].max()) / 2,
    )


def _less_luck(information: Array, pulls: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """For each amount of luck: what is left of the evidence, and how well luck alone fits."""
    luck = _LUCKS[:, None] / lengths
    damping = np.linalg.inv(np.eye(len(lengths)) + information * luck[:, None, :])
    damped = damping @ pulls
    return damping @ information, damped, (luck * damped) @ pulls + np.linalg.slogdet(damping)[1]


def _evidence(table: Array, variances: Variances) -> tuple[Array, Array]:
    """The curvature and the slope of the log likelihood, at levels of 0."""
    n, gaps, deviations = standardized(table, variances)
    weights = n[:-1] / own_variances(n[:-1], deviations[:-1])[:, None]
    shares = weights / (weights.sum(axis=1, keepdims=True) + variances.within / variances.between)
    totals = weights * gaps[:-1]
    information = np.diag(weights.sum(axis=0) + n[-1]) - weights.T @ shares
    return information, totals.sum(axis=0) + n[-1] * gaps[-1] - totals.sum(axis=1) @ shares


def standardized(table: Array, variances: Variances) -> tuple[Array, Array, Array]:
    """Counts, means less the overall one, and squared deviations, for a usual variance of 1."""
    n, totals, deviations = table
    gaps = ratio(totals - n * ratio(totals.sum(), n.sum()), n) * (n > 0)
    return n, gaps / math.sqrt(variances.within), deviations / variances.within


def own_variances(n: Array, deviations: Array) -> Array:
    freedom = np.maximum(n - 1, 0).sum(axis=1)
    own: Array = (deviations.sum(axis=1) + _USUAL_OUTCOMES) / (freedom + _USUAL_OUTCOMES)
    return own
