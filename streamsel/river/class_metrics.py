"""Metrics of a whole table of labels and answers: F1, BalancedAccuracy, ROCAUC and their like.

They have no loss for one row. A duel takes how much one more such row would move the metric, at
the table halfway between the two models. Summed over rows, that has the sign of the gap in the
metric: exactly for ratios of counts and for ROCAUC, and to second order for the rest.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, TypeAlias

from river import metrics

from streamsel.checks import brief
from streamsel.river.measure import MEMORY, Comparison, Measure, Record

Cell: TypeAlias = tuple[Any, Any]  # a label, and an answer or the bin of a chance
Table: TypeAlias = Any  # numbers by cell, of the kind that `new_table` gives

_RARE_ROWS = 40  # of the rarest class, that a model's record should span
_LONGEST_MEMORY = 20_000
_FEWEST_RARE_ROWS = 5  # before any promotion
_ROWS_A_REFRESH = 20
_BORNE_OUT = 0.75  # the share of a lead that must be left, by the duel's own tables


class ClassMetric(Measure):
    """A mark is the row's cell."""

    def __init__(self, metric: Any) -> None:
        super().__init__()
        self._metric = metric.clone()
        self._labels: defaultdict[Hashable, int] = defaultdict(int)

    def check(self, truth: Any) -> None:
        positive = getattr(self._metric, "pos_val", truth)
        if isinstance(positive, str) != isinstance(truth, str):
            raise ValueError(
                f"{type(self._metric).__name__} takes {positive!r} for the positive label, but the "
                f"labels are like {brief(truth)}: give it a pos_val"
            )

    def mark(self, truth: Any, answer: Any) -> Cell | None:
        return self._class_of(truth), self._class_of(answer)

    def _class_of(self, label: Any) -> Hashable:
        is_binary = isinstance(self._metric, metrics.base.BinaryMetric)
        return bool(label == self._metric.pos_val) if is_binary else label

    def follow(self, truth: Any, champion_mark: Any, marks: list[Any], weight: float) -> None:
        super().follow(truth, champion_mark, marks, weight)
        self._labels[self._class_of(truth)] += 1

    @property
    def has_seen_enough(self) -> bool:
        return sum(count >= _FEWEST_RARE_ROWS for count in self._labels.values()) > 1

    @property
    def row_worth(self) -> float:
        return min(10 * self.rare_share, 1)

    @property
    def rare_share(self) -> float:
        """Of two classes the smaller, and of more the middle one: a stray label must not count."""
        counts = sorted(self._labels.values())
        rarest = counts[(len(counts) - 1) // 2] if len(counts) > 1 else 0
        return (rarest + 1) / (self.rows + 2)

    def clipped_loss(self, mark: Cell | None) -> float:
        return float(mark is None or mark[0] != mark[1])

    def new_table(self) -> Table:
        return defaultdict(float)

    def size(self, table: Table) -> float:
        return float(sum(table.values()))

    def total(self, table: Table, losses: Table) -> float:
        return float(sum(weight * losses.get(cell, 0) for cell, weight in table.items()))

    def fade(self, table: Table, kept: float) -> None:
        for cell in table:
            table[cell] *= kept

    def value(self, table: Table) -> float:
        return float(self._filled(table).get())

    def _filled(self, table: Table) -> Any:
        metric = self._metric.clone()
        for cell, weight in table.items():
            metric.update(*self._as_labels(cell), weight)
        return metric

    def _as_labels(self, cell: Cell) -> tuple[Any, ...]:
        if not isinstance(self._metric, metrics.base.BinaryMetric):
            return cell
        return tuple(self._metric.pos_val if is_positive else None for is_positive in cell)

    def row_losses(self, ours: Table, theirs: Table) -> Table:
        """From 0 to 1, for a row in each cell. New and stray classes are left out."""
        halfway = self.new_table()
        sizes = [self.size(table) or 1 for table in (ours, theirs)]
        for table, size in zip((ours, theirs), sizes, strict=True):
            for cell, weight in table.items():
                halfway[cell] += weight * max(sizes) / size
        # Precision is 0 with no yes at all, and halfway to any other model it is that model's.
        slopes = self._slopes(ours if ours and self.value(ours) == 0 else halfway)
        strays = self._strays(halfway)
        slopes = {cell: slope for cell, slope in slopes.items() if cell[0] not in strays}
        best: dict[Hashable, float] = {}
        for (label, _), slope in slopes.items():
            best[label] = max(slope, best.get(label, slope))
        losses = {cell: best[cell[0]] - slope for cell, slope in slopes.items()}
        worst = max(losses.values(), default=0) or 1
        return {cell: loss / worst for cell, loss in losses.items()}

    def _strays(self, table: Table) -> set[Hashable]:
        """One more row of such a class would move a macro average so far as to dwarf all others."""
        weights: defaultdict[Hashable, float] = defaultdict(float)
        for (label, _), weight in table.items():
            weights[label] += weight
        least = _FEWEST_RARE_ROWS * self.usual_weight
        all_but_the_two_largest = sorted(weights, key=weights.__getitem__)[:-2]
        return {label for label in all_but_the_two_largest if weights[label] < least}

    def _slopes(self, table: Table) -> dict[Cell, float]:
        """The metric after one more row, for every label and every answer."""
        metric = self._filled(table)
        labels = dict.fromkeys(label for label, _ in table)
        answers = labels | dict.fromkeys(answer for _, answer in table)
        slopes = {}
        for cell in itertools.product(labels, answers):
            metric.update(*self._as_labels(cell), self.usual_weight)
            slopes[cell] = metric.get()
            metric.revert(*self._as_labels(cell), self.usual_weight)
        return slopes

    def new_record(self) -> Record:
        return _FadingTable(self)

    def new_comparison(self, ours: Any, theirs: Any) -> Comparison:
        return _Slopes(self, ours, theirs)


class _FadingTable(Record):
    def __init__(self, measure: ClassMetric) -> None:
        super().__init__()
        self._measure = measure
        self.table = measure.new_table()
        self._memory: float = MEMORY
        self._kept = 1.0  # the share that fading leaves of it, at the next refresh
        self._failures = 0.0

    def add(self, mark: Cell | None, weight: float, rows: int) -> None:
        share = self._next_share(rows, self._memory)
        self._kept *= 1 - min(share, 0.5)
        self._failures += share * ((mark is None) - self._failures)
        if mark is not None:
            self.table[mark] += weight
        if not self.scored % _ROWS_A_REFRESH:
            self.form = 1 - (self.metric or 0) + self._failures
            self._measure.fade(self.table, self._kept)
            self._kept = 1.0
            memory = _RARE_ROWS / self._measure.rare_share
            self._memory = min(max(memory, self._measure.memory), _LONGEST_MEMORY)

    def forget(self) -> None:
        self.scored = min(self.scored, round(self._memory / 2))

    @property
    def noise(self) -> float:
        rare_rows = min(self.scored, 2 * self._memory) * self._measure.rare_share
        return 0.3 / math.sqrt(rare_rows + 1)

    @property
    def metric(self) -> float | None:
        return self._measure.value(self.table) if self._measure.size(self.table) else None


class _Slopes(Comparison):
    def __init__(self, measure: ClassMetric, ours: _FadingTable, theirs: _FadingTable) -> None:
        self._measure = measure
        self._records = ours, theirs
        self._tables = [measure.new_table(), measure.new_table()]
        self._losses: Table = {}
        self._fresh_for = 0
        self._totals = [0.0, 0.0]  # of the losses that it gave

    def losses(
        self, ours: Cell | None, theirs: Cell | None, weight: float
    ) -> tuple[float | None, float | None]:
        if not self._fresh_for:
            self._losses = self._measure.row_losses(*(record.table for record in self._records))
            self._fresh_for = _ROWS_A_REFRESH + len(self._losses)
        self._fresh_for -= 1
        try:
            losses = self._loss_of(ours), self._loss_of(theirs)
        except KeyError:
            losses = 0.0, 0.0  # a class that is new or a stray favours nobody
        if ours and theirs:
            for side, cell in enumerate((ours, theirs)):
                self._tables[side][cell] += weight
                self._totals[side] += weight * (losses[side] or 0)
        return losses

    def _loss_of(self, cell: Cell | None) -> float | None:
        return None if cell is None else float(self._losses[cell])

    @property
    def is_borne_out(self) -> bool:
        """While a class grows, the records lag, and flatter the model that leans towards it."""
        losses = self._measure.row_losses(*self._tables)
        hindsight = (self._measure.total(table, losses) for table in self._tables)
        return _relative_lead(*hindsight) >= _BORNE_OUT * _relative_lead(*self._totals)

    def means(self) -> tuple[float, float]:
        ours, theirs = (1 - self._measure.value(table) for table in self._tables)
        return ours, theirs


def _relative_lead(ours: float, theirs: float) -> float:
    """Losses from two tables have no common scale."""
    return (ours - theirs) / (ours + theirs or 1)
