"""`streamsel status`: what a state folder holds."""

from pathlib import Path

import click

from streamsel.cli.commands import options
from streamsel.cli.output import rollout_view, terminal, views
from streamsel.service.server.store import read_status


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--state", type=click.Path(path_type=Path), help="The state folder, as for serve.")
@terminal.json_option
@options.report_option
def status(folder: Path | None, state: Path | None, as_json: bool, report: Path | None) -> None:
    """Show the champions, splits and scores in a state folder, also while a daemon runs."""
    if (folder := folder or state) is None:
        raise click.UsageError("name the state folder")
    found = read_status(folder)
    selectors = [(views.selector(f"Selector {n}", s), s) for n, s in found["selectors"].items()]
    scorers = [(views.scorer(f"Scorer {n}", s), s) for n, s in found["scorers"].items()]
    rollouts = [(rollout_view.rollout(f"Rollout {n}", s), s) for n, s in found["rollouts"].items()]
    terminal.show(found, [section for section, _ in selectors + rollouts + scorers], as_json)
    if report:
        from streamsel.cli.output import report as page

        parts = [(section, page.selector_figures(s)) for section, s in selectors]
        parts += [(section, page.rollout_figures(s)) for section, s in rollouts]
        page.write(report, parts + [(section, page.scorer_figures(s)) for section, s in scorers])
