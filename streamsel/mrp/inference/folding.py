"""Which kinds of fold a window's mappings must be tested on."""

import functools

from streamsel.mrp.counts.window import Window
from streamsel.mrp.inference.held_out import FEWEST_FOLDS, HeldOut

_UNEVEN = 6  # standard errors, which independent observations hardly ever reach


class Folding:
    """Where folds differ only by chance, leaving out one observation at a time is the sharper test.

    The scores of independent observations therefore do not depend on their order.
    """

    def __init__(self, window: Window) -> None:
        self._window = window

    def held_out(self, name: str, is_time: bool) -> list[HeldOut]:
        """For each lag."""
        table = self._window.tables[name]
        folds = table.stretches if is_time else table.groups
        return [HeldOut(sums, is_time) for sums in folds.by_lag()]

    def tests(self, name: str) -> list[list[HeldOut]]:
        return [self.held_out(name, is_time) for is_time in self._uneven_kinds]

    @functools.cached_property
    def has_groups(self) -> bool:
        return self._is_usable(is_time=False)

    @property
    def is_timed(self) -> bool:
        """Where many trajectories come one after another, the order is seldom that of time."""
        return not self.has_groups or 2 * self._window.stays < self._window.folded

    @functools.cached_property
    def _uneven_kinds(self) -> list[bool]:
        kinds = [False] if self.has_groups else []
        if self.is_timed and self._is_usable(is_time=True):
            kinds.append(True)
        return [is_time for is_time in kinds if self._is_uneven(is_time)]

    def _is_usable(self, is_time: bool) -> bool:
        any_name = next(iter(self._window.tables))
        return self.held_out(any_name, is_time)[0].effective_folds >= FEWEST_FOLDS

    def _is_uneven(self, is_time: bool) -> bool:
        return any(
            self.held_out(name, is_time)[0].unevenness(table.lags[0]) > _UNEVEN
            for name, table in self._window.tables.items()
        )
