"""`streamsel status`: what a state folder holds."""

from pathlib import Path

import click

from streamsel.cli import terminal, views
from streamsel.service.store import read_status


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--state", type=click.Path(path_type=Path), help="The state folder, as for serve.")
@terminal.json_option
def status(folder: Path | None, state: Path | None, as_json: bool) -> None:
    """Show the champions, promotions and scores in a state folder, also while a daemon runs."""
    if (folder := folder or state) is None:
        raise click.UsageError("name the state folder")
    found = read_status(folder)
    if as_json:
        terminal.print_json(found)
        return
    for name, state in found["selectors"].items():
        terminal.print_section(views.selector(f"Selector {name}", state))
    for name, state in found["scorers"].items():
        terminal.print_section(views.scorer(f"Scorer {name}", state))
