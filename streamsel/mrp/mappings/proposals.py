"""The mappings worth scoring on some rows, and the rows that are kept back to judge them."""

from collections.abc import Hashable, Sequence

import numpy as np

from streamsel.arrays import Array
from streamsel.cells import scrambled
from streamsel.mrp.inference.held_out import FEWEST_FOLDS, effective_groups
from streamsel.mrp.mappings.binning import bin_feature
from streamsel.mrp.mappings.discovery import grow
from streamsel.mrp.mappings.features import FeatureMapping
from streamsel.mrp.mappings.grid import Grid
from streamsel.mrp.mappings.sample import Sample
from streamsel.mrp.mappings.screening import MOST_CATEGORIES
from streamsel.mrp.mappings.tree import Tree

_TURNS = 5  # of stretches that find, and stretches that judge


def proposals(sample: Sample, ordered: list[str], labels: list[str]) -> dict[str, FeatureMapping]:
    """One state, the best mapping of each feature alone, and one grown from them all."""
    mappings: dict[str, FeatureMapping] = {"one state": Grid({})}
    sizes: dict[str, int] = {}
    for name in ordered:
        grid = bin_feature(sample, name)
        if edges := grid.edges[name]:
            mappings[f"by {name}"] = grid
            sizes[name] = len(edges) + 1
            if np.isnan(sample.numbers(name)).any():
                sizes[name] += 1
    for name in labels:
        sizes[name] = len(sample.labels(name).levels)
        if 1 < sizes[name] <= MOST_CATEGORIES:
            mappings[f"by {name}"] = Grid({name: "each"})
    tree = grow(sample, [*ordered, *labels], set(labels))
    if _is_new(tree, sizes):
        mappings["discovered"] = tree
    return mappings


def _is_new(tree: Tree, sizes: dict[str, int]) -> bool:
    """A twin of one feature's own mapping, of that many states, would keep the lead undecided."""
    used = [*tree.edges, *tree.labels]
    if len(used) != 1:
        return len(used) > 1
    size = sizes.get(used[0], 0)
    if tree.edges:
        return tree.leaves > size
    return tree.leaves < size or size > MOST_CATEGORIES


def grown_only(sample: Sample, ordered: list[str], labels: list[str]) -> dict[str, FeatureMapping]:
    """For values, where the few customers who spend most need states that a tree alone finds."""
    tree = grow(sample, [*ordered, *labels], set(labels))
    return {"one state": Grid({})} | ({"discovered": tree} if tree.leaves > 1 else {})


class Lots:
    """Gives each row a lot from 0 to 1. The rows below any bound are whole trajectories or, where
    those would be too few, whole stretches of time.
    """

    def __init__(self, rows: int, lengths: Array, bound: float, seed: int) -> None:
        """`lengths` are those of the trajectories, or of some thousands of them."""
        self._rows = rows
        self._seed = seed
        self.by_trajectory = effective_groups(lengths) * bound >= 2 * FEWEST_FOLDS

    def of(self, first: int, keys: Sequence[Hashable]) -> Array:
        """For the rows from number `first` on, which have these trajectories."""
        if not self.by_trajectory:
            return (np.arange(first, first + len(keys)) * _TURNS / self._rows + self._seed / 7) % 1
        salted = scrambled(list(keys)) ^ scrambled([self._seed + 1])
        lots: Array = scrambled(salted.tolist()) / 2.0**64
        return lots
