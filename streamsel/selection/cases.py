"""Turns a strategy's positions 0, 1, 2, ... into the `case` numbers that users see."""

_MASK = 2**64 - 1


class Cases:
    """An endless pseudo-random sequence, or a shuffle of `size` items that repeats."""

    def __init__(self, seed: int, size: int | None) -> None:
        self.seed = seed
        self.size = size
        self._offset = 0
        self._offset = self._random(seed) << 31 | self._random(~seed)
        self._order: list[int] = []
        self._swapped: dict[int, int] = {}
        self.at = self._random if size is None else self._shuffled

    def _random(self, position: int) -> int:
        mixed = (position + self._offset) * 0x9E3779B97F4A7C15 & _MASK
        return ((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 & _MASK) >> 33

    def _shuffled(self, position: int) -> int:
        assert self.size is not None
        position %= self.size
        order, swapped = self._order, self._swapped
        # Fisher-Yates, only as far as it is read, so that a huge set costs nothing.
        while (first := len(order)) <= position:
            other = first + self._random(first) % (self.size - first)
            order.append(swapped.get(other, other))
            swapped[other] = swapped.pop(first, first)
        return order[position]
