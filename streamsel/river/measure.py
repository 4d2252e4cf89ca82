"""What the selection needs of a river metric, whichever kind it is."""

from abc import ABC, abstractmethod
from typing import Any

MEMORY = 300  # rows


class Record(ABC):
    """One model's recent rows. `form` is lower for a better model, and mostly from 0 to 1."""

    def __init__(self) -> None:
        self.scored = 0
        self.form = 1.0
        self.tail = 0.0  # the mean loss that lies in rare large errors, over a long time

    @abstractmethod
    def add(self, mark: Any, weight: float, rows: int) -> None:
        """`rows` is how many rows this one stands for. A mark of None is a failure."""

    @property
    @abstractmethod
    def noise(self) -> float:
        """The standard error of its form."""

    @property
    @abstractmethod
    def metric(self) -> float | None:
        """As river would report it."""

    def forget(self) -> None:
        """After drift, so that new rows soon outweigh the old."""
        self.scored = min(self.scored, 30)

    def _next_share(self, rows: int, memory: float) -> float:
        """Early rows weigh less even at first, since a learner soon outgrows them."""
        self.scored += 1
        return max(2 / (self.scored + 1), min(rows / memory, 0.05))


class Comparison(ABC):
    """Turns two models' marks into the losses of a duel."""

    @abstractmethod
    def losses(self, ours: Any, theirs: Any, weight: float) -> tuple[float | None, float | None]:
        """The champion's and the challenger's, not yet weighted. None is a failure."""

    @abstractmethod
    def means(self) -> tuple[float, float]:
        """Their losses so far by the metric itself, on the rows that both answered."""

    @property
    def is_borne_out(self) -> bool:
        """Whether the challenger's lead in those rows' losses still stands, in hindsight."""
        return True


class Measure(ABC):
    method = "predict_one"  # whose answers it scores
    is_bounded = True  # whether a duel's losses are from 0 to 1

    def __init__(self) -> None:
        self.rows = 0
        self.memory: float = MEMORY  # of the records, at the least
        self.usual_weight = 1.0
        self._largest_weights = [0.0, 0.0]

    def check(self, truth: Any) -> None:  # noqa: B027 (optional)
        """Refuse a label of a kind that the metric cannot score."""

    @abstractmethod
    def mark(self, truth: Any, answer: Any) -> Any:
        """What counts of an answer; None if it cannot be scored."""

    def follow(self, truth: Any, champion_mark: Any, marks: list[Any], weight: float) -> None:
        """Learn what is usual from a row, before the records get it."""
        self.rows += 1
        self.usual_weight += (weight - self.usual_weight) / min(self.rows, 30 * MEMORY)
        self._largest_weights = sorted([*self._largest_weights, weight])[1:]

    @property
    def heavy_weight(self) -> float:
        """The second largest so far, since one stray weight should not slow every later duel."""
        return self._largest_weights[0]

    @property
    def has_seen_enough(self) -> bool:
        """Whether it is known well enough what rare rows can do, for a promotion."""
        return True

    @property
    def row_worth(self) -> float:
        """How much a row tells, from 0 to 1. It is less where a class is rare."""
        return 1.0

    @abstractmethod
    def clipped_loss(self, mark: Any) -> float:
        """From 0 to 1."""

    def plain_loss(self, mark: Any) -> float:
        return self.clipped_loss(mark)

    @abstractmethod
    def new_record(self) -> Record:
        pass

    @abstractmethod
    def new_comparison(self, ours: Any, theirs: Any) -> Comparison:
        """Of the models with these records."""
