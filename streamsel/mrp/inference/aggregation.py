"""The comparative test between mappings, on rewards and transitions.

After Hallak, Di-Castro and Mannor, "Model Selection in Markovian Processes" (KDD 2013). States
split from one coarse state are aliased if they agree in mean reward and in their chances of moving
to each coarse state. Here the tolerance is in standard errors and grows with ln T, which makes it
unit-free, and shrinks to 0 more slowly than the noise.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from streamsel.arrays import Array, combine
from streamsel.mrp.counts.window import Window
from streamsel.mrp.inference.criteria import independent_charge, rounding

Relation: TypeAlias = Literal["same", "finer", "coarser", "crossed"]

_SPARSE_EXCESS = 1.2  # the G statistic of a sparse table runs up to a fifth high


@dataclass(frozen=True, slots=True)
class Comparison:
    """The result of testing two mappings against each other. `MRPScorer.compare` gives one.

    Attributes
    ----------
    winner
        The name of the one to keep.
    relation
        The first mapping's to the second: "same", "finer", "coarser" or "crossed".
    reason
        "rewards" or "transitions" where the loser merges states that differ in that, "aliased"
        where the loser's splits make no difference, and "score" where both merge too much.

    Examples
    --------
    >>> from streamsel import MRPScorer
    >>> scorer = MRPScorer({"parity": lambda n: n % 2, "last digit": lambda n: n % 10})
    >>> scores = scorer.consume((n, n % 2) for n in range(100))
    >>> scorer.compare("last digit", "parity")
    Comparison(winner='parity', relation='finer', reason='aliased')
    """

    winner: str
    relation: Relation
    reason: str


class Aggregation:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._codes = window.joint.codes()

    def refines(self, fine: str, coarse: str) -> bool:
        """Whether each state of `fine` has only ever gone with one state of `coarse`."""
        children = self._codes[fine]
        parents = self._codes[coarse]
        tables = self._window.tables
        parent_of = np.zeros(len(tables[fine].codes), dtype=np.intp)
        parent_of[children] = parents
        enough = len(tables[fine].codes) >= len(tables[coarse].codes)
        return enough and bool((parent_of[children] == parents).all())

    def compare(self, first: str, second: str) -> Comparison:
        """Each is tested against the product of both, which for a nested pair is the finer."""
        relations: dict[tuple[bool, bool], Relation] = {
            (True, True): "same",
            (True, False): "finer",
            (False, True): "coarser",
            (False, False): "crossed",
        }
        relation = relations[self.refines(first, second), self.refines(second, first)]
        sizes = {name: len(self._window.tables[name].codes) for name in (first, second)}
        columns = [(self._codes[name], size) for name, size in sizes.items()]
        product, _ = combine(columns, len(self._codes[first]))
        flaws = {name: self._flaw(self._codes[name], product) for name in sizes}
        sound = [name for name in sizes if not flaws[name]]
        if not sound:
            winner = min(sizes, key=lambda name: self._reward_score(self._codes[name]))
            return Comparison(winner, relation, "score")
        reason = flaws[first] or flaws[second] or "aliased"
        return Comparison(min(sound, key=sizes.__getitem__), relation, reason)

    def _flaw(self, coarse: Array, fine: Array) -> str | None:
        """What the fine states tell apart that the coarse ones do not."""
        if self._transitions_differ(coarse, fine):
            return "transitions"
        bar = self._reward_score(coarse)
        return "rewards" if self._reward_score(fine) < bar - rounding(self._window, bar) else None

    def _reward_score(self, codes: Array) -> float:
        moments = self._window.joint.table.lags[0].pooled(codes, codes.max() + 1).visited()
        return float(moments.m2.sum() / moments.n.sum()) + independent_charge(moments)

    def _transitions_differ(self, coarse: Array, fine: Array) -> bool:
        """A G-test: does the fine state tell more of the next coarse state than the coarse one?"""
        sources, targets, [counts] = self._window.joint.table.transitions.entries()
        if not len(counts):
            return False
        parents = coarse[sources]
        children = fine[sources]
        nexts = coarse[targets]
        gain = _log_likelihood(children, nexts, counts) - _log_likelihood(parents, nexts, counts)
        splits = _kinds(parents, children)
        successors = _kinds(parents, nexts)
        freedom = float(np.maximum(splits - 1, 0) @ np.maximum(successors - 1, 0))
        # Laurent and Massart's bound for an error of 1 / T.
        surprise = math.log(max(counts.sum(), 1)) + 1
        bound = _SPARSE_EXCESS * freedom + 2 * math.sqrt(freedom * surprise) + 2 * surprise
        return 2 * gain > bound


def _pairs(first: Array, second: Array) -> tuple[Array, Array]:
    return combine([(first, int(first.max()) + 1), (second, int(second.max()) + 1)], len(first))


def _log_likelihood(sources: Array, targets: Array, counts: Array) -> float:
    pairs, _ = _pairs(sources, targets)
    chances = np.bincount(pairs, counts)[pairs] / np.bincount(sources, counts)[sources]
    return float(counts @ np.log(chances))


def _kinds(groups: Array, members: Array) -> Array:
    """The number of distinct members in each group."""
    return np.bincount(groups[_pairs(groups, members)[1]])
