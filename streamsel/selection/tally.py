"""The running mean of losses between 0 and 1, with an interval."""

import math
from dataclasses import dataclass

Z95 = 1.96


@dataclass(slots=True)
class Tally:
    n: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, loss: float) -> None:
        self.n += 1
        self.total += loss
        self.squares += loss * loss

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None

    def interval(self, z: float = Z95, usual_dispersion: float = 1.0) -> tuple[float, float]:
        """Wilson's interval, narrowed where the losses vary less than coin flips would."""
        if not self.n:
            return 0.0, 1.0
        mean = self.total / self.n
        # What is added stands for a large loss that has not been seen yet.
        spread = max(self.squares - self.total * mean, 0) + usual_dispersion
        dispersion = spread / (self.total * (1 - mean) + 1)
        return wilson(mean, self.n / dispersion, z)


def wilson(mean: float, n: float, z: float) -> tuple[float, float]:
    pull = z * z / n
    centre = (mean + pull / 2) / (1 + pull)
    radius = math.sqrt(pull * max(mean * (1 - mean), 0) + pull * pull / 4) / (1 + pull)
    return max(min(centre - radius, mean), 0.0), min(max(centre + radius, mean), 1.0)
