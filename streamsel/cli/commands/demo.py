"""`streamsel demo`: both jobs, on real data that ships with river."""

import itertools
import random
from typing import Any

import click

from streamsel import Grid, MRPScorer, select
from streamsel.cli.commands.rules import Rule, random_rules
from streamsel.cli.output import terminal, views
from streamsel.mrp.summary import summarize


@click.command()
@click.option("--budget", type=click.IntRange(1), default=50_000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
def demo(budget: int, seed: int) -> None:
    """Find the best rule for Phishing, then a good state mapping for WaterFlow."""
    terminal.say("1. Picking the best of a list of rules that spot phishing, until it is sure")
    from river import datasets

    pages = list(datasets.Phishing())
    _search_until_sure(pages, seed)
    terminal.say()
    terminal.say("2. Picking a good one from an endless stream of such rules, within a budget")
    _find_rule(pages, budget, seed)
    terminal.say()
    _score_mappings(list(datasets.WaterFlow()))


def _search_until_sure(rows: list[Any], seed: int) -> None:
    rules = [
        Rule(((feature, threshold, label),), otherwise=not label)
        for feature in rows[0][0]
        for threshold in sorted({features[feature] for features, _ in rows})[1:]
        for label in (False, True)
    ]
    result = select(
        rules, loss=lambda trial: trial.candidate.fails(trial.item), cases=rows, seed=seed
    )
    everything = len(rules) * len(rows)
    saved = everything - result.trials
    terminal.say(
        f"All {len(rules)} on all {len(rows):,} web pages would take {everything:,} trials."
    )
    terminal.say(
        f"Sure after {result.trials:,} trials, which saves {saved:,} ({saved / everything:.0%})."
    )
    terminal.say(f"Winner: {result.champion}")
    best = min(rule.error_rate(rows) for rule in rules)
    own = result.champion.error_rate(rows)
    terminal.say(
        f"Running everything shows: its error rate is {own:.3f}, and the lowest {best:.3f}"
    )


def _find_rule(rows: list[Any], budget: int, seed: int) -> None:
    terminal.say(f"A trial is one rule on one random row of {len(rows):,}.")
    result = select(
        random_rules(rows, random.Random(seed)),
        loss=lambda trial: trial.candidate.fails(rows[trial.case % len(rows)]),
        budget=budget,
        seed=seed,
    )
    low, high = result.interval
    terminal.say(f"Tried {result.candidates_tried:,} rules in {result.trials:,} trials.")
    terminal.say(f"Winner: {result.champion}")
    terminal.say(f"Estimated error rate: {result.loss:.3f} (95%: {low:.3f} to {high:.3f})")
    terminal.say(f"Exact error rate:     {result.champion.error_rate(rows):.3f}")


def _score_mappings(rows: list[Any]) -> None:
    mappings = {"one state": Grid({}), "hour": Grid({"hour": "each"})}
    for width in (40, 20, 10, 5, 2, 1):
        bins = {"previous": range(width, 120, width)}
        mappings[f"previous flow by {width}"] = Grid(bins)
        mappings[f"previous flow by {width}, hour"] = Grid({**bins, "hour": "each"})
    scorer = MRPScorer(mappings)
    scorer.consume(
        ({"hour": x["Time"].hour, "previous": previous}, flow)
        for (_, previous), (x, flow) in itertools.pairwise(rows)
    )
    title = "3. Scoring state mappings that predict the hourly flow in WaterFlow"
    terminal.show(None, [views.scorer(title, summarize(scorer))], as_json=False)
