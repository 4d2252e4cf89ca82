"""Cells as moments, in seconds or in the column's own numbers."""

import re
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from streamsel.arrays import Array
from streamsel.cli.files.numbers import Numbers, readings
from streamsel.cli.files.sheet import Cells


class Times:
    """Reads one column of numbers, ISO 8601 dates, or dates in a strptime `form`."""

    def __init__(self, numbers: Numbers, form: str | None) -> None:
        self._numbers, self._form = numbers, form
        self._numeric: bool | None = None
        self._zoned: bool | None = None

    def __call__(self, cells: Cells) -> Array:
        if self._numeric is None:
            self._numeric = not self._form and bool(readings(cells.values[0]))
        if self._numeric:
            return self._numbers(cells)
        return np.array([self._seconds(cells, place) for place in range(len(cells.values))])

    def _seconds(self, cells: Cells, place: int) -> float:
        try:
            moment = self._parse(cells.values[place])
        except (ValueError, re.error):
            cause = "is not a number or a date like 2024-01-31 14:00: give --time-format, as in"
            wrong = f"does not fit --time-format {self._form}"
            raise cells.error(place, wrong if self._form else f"{cause} '%d/%m/%Y %H:%M'") from None
        zoned = moment.tzinfo is not None
        if self._zoned is None:
            self._zoned = zoned
        if zoned != self._zoned:
            raise cells.error(place, f"has {'a' if zoned else 'no'} time zone, unlike earlier rows")
        return (moment if zoned else moment.replace(tzinfo=UTC)).timestamp()

    def _parse(self, value: Any) -> datetime:
        if self._form and not isinstance(value, date):
            return datetime.strptime(str(value).strip(), self._form)
        return datetime.fromisoformat(str(value).strip())
