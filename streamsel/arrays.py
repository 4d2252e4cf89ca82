"""Array helpers: to group rows by integer codes, to grow an array, and to divide sums."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]


def compress(ids: Array, size: int) -> tuple[Array, Array]:
    """The distinct ones of `ids`, which lie below `size`, and each id's place among them."""
    if size > 4 * len(ids) + 1000:
        return np.unique(ids, return_inverse=True)
    present = np.zeros(size, dtype=bool)
    present[ids] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[ids]


def combine(columns: list[tuple[Array, int]], length: int) -> tuple[Array, Array]:
    """Group rows by several columns of (codes, size): each row's group, and a row of each."""
    ids = np.zeros(length, dtype=np.intp)
    size = 1
    for codes, count in columns:
        if size * count > 2**62:
            distinct, ids = compress(ids, size)
            size = len(distinct)
        ids = ids * count + codes
        size *= count
    distinct, groups = compress(ids, size)
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[groups] = np.arange(length)
    return groups, examples


def grown(array: Array, length: int) -> Array:
    """`array` with rows of zeros added, to at least `length` rows."""
    if len(array) >= length:
        return array
    larger = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), dtype=array.dtype)
    larger[: len(array)] = array
    return larger


def rows_at(array: Array, places: Array) -> Array:
    """With zeros for places beyond its end."""
    rows: Array = grown(array, places.max(initial=0) + 1)[places]
    return rows


def ratio(totals: Array, weights: Array) -> Array:
    """Of sums that are 0 wherever their weight is: the ratio is then 0 too."""
    ratios: Array = totals / np.maximum(weights, 1e-300)
    return ratios


def effective_count(sizes: Array) -> float:
    """How many groups of equal size would be worth as much as these."""
    return float(ratio(sizes.sum() ** 2, sizes @ sizes))
