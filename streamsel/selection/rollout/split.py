"""Who serves which units: slices of a ring of positions, and the champion for the rest."""

from msgspec import Struct
from msgspec.structs import replace

from streamsel.selection.units import POSITIONS, position_of


class Slice(Struct, frozen=True):
    """The positions from `start` up to, but not including, `end`."""

    start: int
    end: int
    index: int


class Split(Struct, frozen=True):
    """No change moves a unit that it need not. New slices begin at `cursor`, on fresh units."""

    number: int
    salt: str
    champion: int
    slices: tuple[Slice, ...] = ()
    cursor: int = 0

    def index_for(self, key: int) -> int:
        position = position_of(key)
        for each in self.slices:
            if each.start <= position < each.end:
                return each.index
        return self.champion

    def size(self, index: int) -> int:
        """In positions."""
        if index == self.champion:
            return POSITIONS - sum(each.end - each.start for each in self.slices)
        return sum(each.end - each.start for each in self.slices if each.index == index)

    def resized(self, index: int, size: int) -> "Split":
        """It gives up its latest slices first, and grows as far as the champion has room."""
        slices = []
        for each in self.slices:
            if each.index != index:
                slices.append(each)
            elif kept := min(size, each.end - each.start):
                slices.append(replace(each, end=each.start + kept))
                size -= kept
        cursor = self.cursor
        for start, end in self._gaps():
            if taken := min(size, end - start):
                slices.append(Slice(start, start + taken, index))
                size -= taken
                cursor = start + taken
        return replace(self, slices=tuple(slices), cursor=cursor)

    def _gaps(self) -> list[tuple[int, int]]:
        """The champion's positions, once round from the cursor."""
        taken = sorted((each.start, each.end) for each in self.slices)
        starts = [0, *(end for _, end in taken)]
        ends = [*(start for start, _ in taken), POSITIONS]
        gaps = list(zip(starts, ends, strict=True))
        ahead = [(max(start, self.cursor), end) for start, end in gaps]
        behind = [(start, min(end, self.cursor)) for start, end in gaps]
        return [(start, end) for start, end in ahead + behind if start < end]
