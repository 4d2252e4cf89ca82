"""Terminal output. Users' text is never read as markup or as control codes."""

import json
from collections.abc import Iterable, Sequence

import click
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from streamsel.cli.views import Section, cell, printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not text.")


def say(line: str = "") -> None:
    click.echo(printable(line))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, heading in enumerate(headings):
        numeric = all(isinstance(row[place], int | float | None) for row in rows)
        table.add_column(Text(heading), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def print_section(section: Section) -> None:
    click.secho(printable(section.title), bold=True)
    for line in section.lines:
        say(line)
    for title, headings, rows in section.tables:
        if rows:
            say()
            say(title)
            print_table(headings, rows)
    say()


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def progress() -> Progress:
    """Bars on standard error, shown only on a terminal."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)
