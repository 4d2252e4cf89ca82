"""Outcomes that are written as words, or as single letters."""

from typing import Any

from streamsel.cells import from_word
from streamsel.cli.files.sheet import Cells

_INSPECTS = {letter: letter for letter in "cpin"}  # which `from_word` knows
_ALPHABETS = [
    {"y": "yes", "n": "no"},
    {"p": "pass", "f": "fail"},
    {"t": "true", "f": "false"},
    _INSPECTS,
]


class Words:
    """A word like PASS is the number `passed`, which is 1 or 0, and one like FAIL the other.

    A letter goes by the others in the log: P is a pass beside F, but half of one beside C and I.
    """

    def __init__(self, passed: float) -> None:
        self._passed = passed
        self._letters: set[str] = set()
        self._alphabet = _INSPECTS

    def meanings(self, cells: Cells) -> list[Any]:
        """The cells, with a number in place of each such word."""
        texts = {value for value in cells.values if isinstance(value, str)}
        self._take_letters(cells, set(map(_letter, texts)) - {""})
        known = {text: self._meaning(text) for text in texts}
        return [known[value] if isinstance(value, str) else value for value in cells.values]

    def expect(self, columns: list[Cells]) -> None:
        """Before any is read, so that a column with only one letter goes by the others."""
        if not self._letters:
            self._letters = {_letter(value) for cells in columns for value in cells.values} - {""}
            self._alphabet = _alphabet_of(self._letters)

    def _meaning(self, text: str) -> Any:
        return from_word(self._alphabet.get(_letter(text), text), self._passed)

    def _take_letters(self, cells: Cells, letters: set[str]) -> None:
        """Those of earlier rows have been counted, so they must keep their meaning."""
        earlier = {letter: self._meaning(letter) for letter in sorted(self._letters)}
        new = letters - self._letters
        self._letters |= new
        self._alphabet = _alphabet_of(self._letters)
        for letter, meaning in earlier.items():
            if self._meaning(letter) != meaning:
                place = next(n for n, value in enumerate(cells.values) if _letter(value) in new)
                cause = f"changes what the {letter.upper()!r} of earlier rows means"
                raise cells.error(place, f"{cause}: write the outcomes as words or numbers")


def _letter(value: Any) -> str:
    """Empty if it is none."""
    text = value.strip().lower() if isinstance(value, str) else ""
    return text if len(text) == 1 and text.isalpha() else ""


def _alphabet_of(letters: set[str]) -> dict[str, str]:
    """The first that has the most of them. One in common, as in M and F, is chance."""
    best = max(_ALPHABETS, key=lambda alphabet: len(letters & alphabet.keys()))
    return best if len(letters & best.keys()) >= min(len(letters), 2) else _INSPECTS
