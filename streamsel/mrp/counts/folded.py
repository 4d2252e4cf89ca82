"""A mapping's table, with what it takes to test it on other trajectories and other times."""

from collections.abc import Hashable

import numpy as np

from streamsel.arrays import Array
from streamsel.mrp.counts.digest import Digest
from streamsel.mrp.counts.folds import FOLDS, Folds
from streamsel.mrp.counts.table import Table
from streamsel.snapshots import Json

LATEST = 512  # observations that are kept one by one


class FoldedTable(Table):
    def __init__(self, lookahead: int) -> None:
        super().__init__(lookahead)
        self.groups = Folds(lookahead)
        self.stretches = Folds(lookahead)
        self.latest = np.zeros(0, dtype=np.intp)  # codes

    def add(self, of_bundle: Array, batch: Digest) -> Array:
        of_unit = super().add(of_bundle, batch)
        for folds, sums in ((self.groups, batch.groups), (self.stretches, batch.stretches)):
            folds.add(of_unit, *sums, len(self.codes))
        return of_unit

    def keep_latest(self, codes: Array) -> None:
        self.latest = np.append(self.latest, codes)[-LATEST:]

    def join_stretches(self, folds: Array) -> None:
        self.stretches = self.stretches.refolded(folds, len(self.codes))

    def fade(self, factor: float) -> None:
        super().fade(factor)
        self.groups.fade(factor)
        self.stretches.fade(factor)

    def absorb_folds(self, other: "FoldedTable", codes: Array, shift: float, folds: Array) -> None:
        """`folds` translates the other's stretches."""
        self.groups.absorb(other.groups, codes, np.arange(FOLDS), shift, len(self.codes))
        self.stretches.absorb(other.stretches, codes, folds, shift, len(self.codes))
        self.keep_latest(codes[other.latest])

    def dump(self) -> Json:
        folds = {"groups": self.groups.dump(), "stretches": self.stretches.dump()}
        return super().dump() | folds | {"latest": self.latest.tolist()}

    def load(self, states: list[Hashable], saved: Json) -> None:
        super().load(states, saved)
        self.groups.load(saved["groups"], len(states))
        self.stretches.load(saved["stretches"], len(states))
        self.latest = np.array(saved["latest"], dtype=np.intp)
