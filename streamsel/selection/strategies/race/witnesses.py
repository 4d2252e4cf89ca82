"""Tells drift from skill by the witnesses: the most tried candidates, each set against itself."""

import functools
import math
from typing import Literal

import numpy as np

from streamsel.arrays import Array, ratio
from streamsel.selection.strategies.race.levels import (
    SUSPECT,
    Stretches,
    Variances,
    fit_levels,
    own_variances,
    standardized,
)

_WITNESSES = 8  # the rest were tried while they were lucky, which looks like drift
_LEAST_BAR = 7  # in squared standard errors. It rises with the number of looks
_BORNE_OUT = 3  # standard errors
_LIKE_SIZE = 0.6  # times the strongest witness's change
_RUNS_CHECKED = 4
_RATHER_DRIFT = 4  # log odds, against a supply that changes
_RATHER_SUPPLY = -3
_LEAST_BETWEEN = 0.2  # the share of the candidates' variance that a trend cannot explain


def verdict(
    stretches: Stretches, variances: Variances, looks: float, has_supply: bool
) -> Literal["drift", "doubt", "none"]:
    if _has_drifted(stretches.held, variances, looks):
        return "drift"
    if fit_levels(stretches, variances, has_luck=True).log_odds < SUSPECT:
        return "none"
    log_odds = _log_odds_of_drift(stretches, variances) if has_supply else 0
    if log_odds > _RATHER_DRIFT:
        return "drift"
    return "doubt" if log_odds > _RATHER_SUPPLY else "none"


def _log_odds_of_drift(stretches: Stretches, variances: Variances) -> float:
    """Of a trend among the other candidates: is it the times that changed, or the supply?

    If it is the times, the witnesses have followed it since they entered.
    """
    held, _, lengths = stretches
    witnesses = most_tried(held)
    others = stretches._replace(held=np.delete(held, witnesses, axis=1))
    trend = fit_levels(others, variances, has_luck=True)
    n, totals, deviations = held[:, witnesses]
    weights = n / own_variances(n, deviations / variances.within)[:, None] / variances.within
    at_entry = trend.means[(n > 0).argmax(axis=1), None]
    changes = trend.means - at_entry
    gaps = ratio(totals, n) - (trend.usual_loss + at_entry + changes / 2)
    # Shrunk as by the prior, or the early luck that made them witnesses would hide a rise.
    explained = np.average(trend.means**2, weights=lengths)
    between = max(variances.between - explained, _LEAST_BETWEEN * variances.between)
    own_gaps = (weights * gaps).sum(axis=1) / (weights.sum(axis=1) + 1 / between)
    return float((weights * changes * (gaps - own_gaps[:, None])).sum())


def most_telling(table: Array, levels: Array) -> int:
    """The row of the witness whose next outcomes would best show whether these levels are real."""
    witnesses = most_tried(table)
    n = table[0, witnesses]
    counts = n.sum(axis=1)
    changes = levels[-1] - ratio(n @ levels, counts)
    return int(witnesses[(counts * changes**2).argmax()])


def _has_drifted(table: Array, variances: Variances, looks: float) -> bool:
    """Whether they did clearly better or worse than their own mean in a run of stretches."""
    n, gaps, deviations = standardized(table[:, most_tried(table)], variances)
    counts = n.sum(axis=1, keepdims=True)
    gaps -= ratio((n * gaps).sum(axis=1, keepdims=True), counts)
    own = own_variances(n, deviations)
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


def most_tried(table: Array) -> Array:
    return np.argsort(-table[0].sum(axis=1), kind="stable")[:_WITNESSES]


@functools.cache
def _runs(stretches: int) -> Array:
    """A column for each run of neighbouring stretches, with a 1 for those in it."""
    first, last = np.triu_indices(stretches)
    places = np.arange(stretches)[:, None]
    return ((first <= places) & (places <= last)).astype(float)
