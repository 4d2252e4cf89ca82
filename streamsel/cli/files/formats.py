"""Each file format as a header and numbered rows of raw cells."""

import csv
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple, TypeAlias

from streamsel.checks import brief
from streamsel.cli.files.errors import BadInput

MAX_LINE = 2**20
_HEADER_WITHIN = 100
_UNDECODED = re.compile("[\udc80-\udcff]")

Row: TypeAlias = tuple[int, Sequence[Any]]


class Layout(NamedTuple):
    header: list[str]
    rows: Iterator[Row]
    delimiter: str | None = None
    lines_above: int = 0


def fold(name: str) -> str:
    """Column names match whatever their case, spaces and underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def read_parquet(file: IO[bytes]) -> Layout:
    import pyarrow
    import pyarrow.parquet

    def rows() -> Iterator[Sequence[Any]]:
        try:
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            yield parquet.schema_arrow.names
            for batch in parquet.iter_batches(10_000):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise BadInput(f"the Parquet file is damaged: {error}") from None

    stream = rows()
    return Layout(list(next(stream)), enumerate(stream, 1))


def read_text(
    file: IO[bytes], encoding: str, wanted: Sequence[str], note: Callable[[str], None]
) -> Layout:
    lines = _lines(file, encoding)
    first = list(itertools.islice(lines, _HEADER_WITHIN))
    start = "".join(first).lstrip()
    if not start:
        raise BadInput("the file is empty")
    if re.match(r"\[\s*[{\]]", start):
        raise BadInput("this is one JSON array: save it as JSON Lines, with an object on each line")
    if start.startswith("{"):
        return _read_json_lines(itertools.chain(first, lines), note)
    return _read_delimited(first, lines, wanted)


def _lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    with open(file.fileno(), encoding=encoding, errors="surrogateescape", closefd=False) as text:
        text.seek(0)
        number = 0
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise BadInput(f"line {number} is longer than {MAX_LINE:,} characters")
                if "\0" in line:
                    raise BadInput(f"line {number} holds a NUL: remove it, or give --encoding")
                if not line.isascii() and _UNDECODED.search(line):
                    raise BadInput(f"line {number} is not {encoding} text: give --encoding")
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise BadInput(
                f"after line {number} it is not {encoding} text: give --encoding"
            ) from None


def _read_delimited(first: list[str], rest: Iterator[str], wanted: Sequence[str]) -> Layout:
    import clevercsv

    # Only lines that could be the header or lie below it: a title would mislead the detector.
    names = {fold(name) for name in wanted}
    mentions = [all(name in fold(line) for name in names) for line in first]
    closest: list[str] = []
    for above in list(itertools.compress(range(len(first)), mentions))[:5] or [0]:
        dialect = clevercsv.Detector().detect("".join(first[above:])[: 2**15], list(",;\t|"))
        delimiter = (dialect and dialect.delimiter) or ","
        rows = _delimited_rows(itertools.chain(first[above:], rest), delimiter, above)
        header = next(csv.reader(first[above:], delimiter=delimiter, skipinitialspace=True))
        if names <= set(map(fold, header)):
            next(rows)
            return Layout(
                header, rows, delimiter, sum(bool(line.strip()) for line in first[:above])
            )
        closest = max(closest, header, key=len)
    return Layout(closest, iter(()))  # the caller names the missing column


def _delimited_rows(lines: Iterator[str], delimiter: str, above: int) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        for row in reader:
            yield number, row
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"line {number}: {error}; is a quote left open or not doubled?") from None


def _read_json_lines(lines: Iterator[str], note: Callable[[str], None]) -> Layout:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError) as error:
                    cause = (
                        f"column {error.colno}: {error.msg}"
                        if isinstance(error, json.JSONDecodeError)
                        else error
                    )
                    raise BadInput(f"line {number} is not JSON: {cause}") from None
                if not isinstance(record, dict):
                    raise BadInput(f"line {number} is not a JSON object: {brief(record)}")
                yield number, record

    def cells(record: dict[str, Any]) -> list[Any]:
        if record.keys() == first[1].keys():
            return [record[key] for key in header]
        folded = {fold(key): value for key, value in record.items()}
        found = [folded.pop(fold(key), None) for key in header]
        for key in folded if len(unread) < 5 else ():
            unread.add(key)
            note(f"the key {brief(key)} is not in the first object, and was not read")
        return found

    unread: set[str] = set()
    stream = records()
    first = next(stream)
    header = list(first[1])
    return Layout(header, ((n, cells(record)) for n, record in itertools.chain([first], stream)))
