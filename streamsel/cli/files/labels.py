"""Cells as names: of candidates, trajectories or categories."""

import json
import re
import unicodedata

from streamsel.cli.files.formats import fold
from streamsel.cli.files.sheet import Cells, Sheet

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MOST_SPELLINGS = 10_000


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


class Labels:
    """Reads one column, chunk by chunk, and notes names that differ only in case or the like."""

    def __init__(self, sheet: Sheet, may_be_empty: bool = False) -> None:
        self._sheet = sheet
        self._may_be_empty = may_be_empty
        self._spellings: dict[str, str] = {}

    def texts(self, cells: Cells) -> list[str]:
        raw = [value if type(value) is str else _as_text(value) for value in cells.values]
        known = {value: clean(value) for value in dict.fromkeys(raw)}
        for value, label in known.items():
            if not (label or self._may_be_empty):
                raise cells.error(raw.index(value), "is empty")
            if len(self._spellings) < _MOST_SPELLINGS:
                self._compare_spelling(cells.name, label)
        return [known[value] for value in raw]

    def __call__(self, cells: Cells) -> list[str | int]:
        """With plain whole numbers as ints, to match a config's. "007" stays apart from "7"."""
        texts = self.texts(cells)
        known = {
            text: int(text) if _WHOLE.fullmatch(text) else text for text in dict.fromkeys(texts)
        }
        return [known[text] for text in texts]

    def _compare_spelling(self, column: str, label: str) -> None:
        other = self._spellings.setdefault(fold(label).rstrip("."), label)
        if other != label and len(self._sheet.notes) < 20:
            self._sheet.note(
                f"column {column!r} has both {other!r} and {label!r}, which count as two"
            )


def _as_text(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, sort_keys=True, default=str)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
