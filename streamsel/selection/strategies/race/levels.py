"""The statistics of drift, on a table with a row for each candidate and a column for each stretch.

A table has three layers: the number of outcomes, their total, and their squared deviations.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from streamsel.arrays import Array, ratio

_WITNESSES = 8  # the most tried. The rest were tried while they were lucky, which looks like drift
_LEAST_BAR = 7  # in squared standard errors. It rises with the number of looks
_BORNE_OUT = 3  # standard errors
_LIKE_SIZE = 0.6  # times the strongest witness's change
_RUNS_CHECKED = 4
_USUAL_OUTCOMES = 10  # that the usual variance counts for, in a candidate's own
_PACES = 10.0 ** np.arange(-8, 1)  # the level's variance for each outcome, in usual variances


class Variances(NamedTuple):
    between: float  # of the candidates' means
    within: float  # of a usual candidate's outcomes


class Levels(NamedTuple):
    """Of the stretches. Over all outcomes they average 0."""

    means: Array
    covariance: Array


def has_drifted(table: Array, variances: Variances, looks: float) -> bool:
    """Whether candidates did clearly better or worse than their own mean in a run of stretches."""
    table = table[:, np.argsort(-table[0].sum(axis=1), kind="stable")[:_WITNESSES]]
    n, gaps, deviations = _standardized(table, variances)
    counts = n.sum(axis=1, keepdims=True)
    gaps -= ratio((n * gaps).sum(axis=1, keepdims=True), counts)
    own = _own_variances(n, deviations)
    # A few huge or rare losses show in their squares, and so do not pass for drift.
    parts = np.array([n * gaps, n * own[:, None], deviations + n * gaps**2])
    inside = parts @ _runs(n.shape[1])
    outside = parts.sum(axis=2, keepdims=True) - inside
    shares = ratio(inside[1], inside[1] + outside[1])
    noise = (1 - shares) ** 2 * np.maximum(*inside[1:]) + shares**2 * np.maximum(*outside[1:])
    bar = _LEAST_BAR + 2 * math.log(looks)
    pulls = inside[0] / own[:, None]
    noise /= own[:, None] ** 2
    squares = pulls.sum(axis=0) ** 2 / (noise.sum(axis=0) + 1)
    runs = np.flatnonzero(squares > bar)
    information = (1 - shares) * inside[1] / own[:, None] ** 2
    runs = runs[_is_shared(pulls[:, runs], information[:, runs])]
    strongest = runs[np.argsort(-squares[runs])[:_RUNS_CHECKED]]
    return any(squares[run] > bar * _inflation(n, own, run) for run in strongest)


def _is_shared(pulls: Array, information: Array) -> Array:
    """Of each run, whether the others bear out the witness that pulls most. One may just break."""
    pulls = pulls * np.sign(pulls.sum(axis=0))
    strongest = pulls.argmax(axis=0), np.arange(pulls.shape[1])
    others = pulls.sum(axis=0) - pulls[strongest]
    known = (information.sum(axis=0) - information[strongest]).clip(0)
    is_clear = others > _BORNE_OUT * np.sqrt(known + 1)
    is_as_large = others * information[strongest] > _LIKE_SIZE * pulls[strongest] * known
    is_shared: Array = is_clear & is_as_large
    return is_shared


def _inflation(n: Array, own: Array, run: int) -> float:
    """Of a run's variance, at most, since the candidates' k-th trials share a case."""
    is_inside = _runs(n.shape[1])[:, run]
    starts = n[:, : is_inside.argmax()].sum(axis=1)
    ends = starts + n @ is_inside
    counts = n.sum(axis=1)
    edges = np.unique([np.zeros(len(n)), starts, ends, counts])
    positions = edges[:-1, None]
    shares = ratio(ends - starts, counts)
    weights = ((starts <= positions) & (positions < ends)) - shares * (positions < counts)
    weights /= np.sqrt(own)
    lengths = np.diff(edges)
    return max(float(lengths @ weights.sum(axis=1) ** 2 / (lengths @ weights**2).sum()), 1)


def fit_levels(table: Array, departed: Array, lengths: Array, variances: Variances) -> Levels:
    """An outcome is taken for its candidate's mean, plus the stretch's level, plus noise.

    The means are normal, and the level is a random walk at the pace that fits best. `departed` is
    one more row, for candidates whose own means are already allowed for in its counts.
    """
    n, gaps, deviations = _standardized(np.append(table, departed[:, None], axis=1), variances)
    weights = n[:-1] / _own_variances(n[:-1], deviations[:-1])[:, None]
    shares = weights / (weights.sum(axis=1, keepdims=True) + variances.within / variances.between)
    totals = weights * gaps[:-1]
    information = np.diag(weights.sum(axis=0) + n[-1]) - weights.T @ shares
    pulls = totals.sum(axis=0) + n[-1] * gaps[-1] - totals.sum(axis=1) @ shares

    steps = np.diff(np.eye(len(lengths)), axis=0)
    stiffness = steps.T / ((lengths[:-1] + lengths[1:]) / 2) @ steps
    precisions = information + stiffness / _PACES[:, None, None]
    precisions += 1e-6 * np.eye(len(lengths))  # in case all candidates are new
    levels = np.linalg.solve(precisions, pulls[:, None])[:, :, 0]
    fits = levels @ pulls - np.linalg.slogdet(precisions)[1] - len(steps) * np.log(_PACES)
    best = fits.argmax()

    centring = math.sqrt(variances.within) * (np.eye(len(lengths)) - lengths / lengths.sum())
    covariance = centring @ np.linalg.solve(precisions[best], centring.T)
    return Levels(centring @ levels[best], covariance)


def _standardized(table: Array, variances: Variances) -> tuple[Array, Array, Array]:
    """Counts, means less the overall one, and squared deviations, for a usual variance of 1."""
    n, totals, deviations = table
    gaps = ratio(totals - n * ratio(totals.sum(), n.sum()), n) * (n > 0)
    return n, gaps / math.sqrt(variances.within), deviations / variances.within


def _own_variances(n: Array, deviations: Array) -> Array:
    freedom = np.maximum(n - 1, 0).sum(axis=1)
    own: Array = (deviations.sum(axis=1) + _USUAL_OUTCOMES) / (freedom + _USUAL_OUTCOMES)
    return own


@functools.cache
def _runs(stretches: int) -> Array:
    """A column for each run of neighbouring stretches, with a 1 for those in it."""
    first, last = np.triu_indices(stretches)
    places = np.arange(stretches)[:, None]
    return ((first <= places) & (places <= last)).astype(float)
