"""`streamsel simulate`: a strategy on coins, in the columns of Bergman and Rivest's tables."""

import random
import statistics

import click

from streamsel import Selector, Strategy
from streamsel.cli.commands import options
from streamsel.cli.commands.reservoirs import RESERVOIRS, tabulate
from streamsel.cli.output import terminal, views
from streamsel.selection.strategies.catalogue import STRATEGIES, default_strategy

_HEADINGS = {
    "coins_tested": "Coins tested",
    "test_length": "Test length",
    "estimated_error": "Best estimated error rate",
    "actual_error": "Best actual error rate",
    "standard_error": "Standard error",
    "regret": "Regret",
}


def one_run(
    strategy: Strategy, rates: list[float], budget: int, rng: random.Random
) -> tuple[int, int, float, float]:
    """Coins tested, trials of challengers, and the winner's estimated and true error rates."""
    selector = Selector(
        lambda index: (index, rng.choice(rates)), budget=budget, strategy=strategy, seed=0
    )
    challenger_trials = 0
    while (coin := selector.current) is not None:
        if coin is not selector.champion:
            challenger_trials += 1
        selector.update(loss=rng.random() < coin[1])
    result = selector.result()
    return result.candidates_tried, challenger_trials, result.loss or 0.0, result.champion[1]


@click.command()
@click.option(
    "--strategy",
    type=options.STRATEGY,
    default=default_strategy(False).name,
    show_default=True,
)
@click.option(
    "--reservoir", type=click.Choice(list(RESERVOIRS)), default="uniform", show_default=True
)
@click.option("--budget", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--runs", type=click.IntRange(2), default=200, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--epsilon", help='For the paper\'s strategies: a number, "scaled" or "printed".')
@terminal.json_option
def simulate(
    strategy: str,
    reservoir: str,
    budget: int,
    runs: int,
    seed: int,
    epsilon: str | None,
    as_json: bool,
) -> None:
    """Run a strategy on coins whose error rates come from a named reservoir."""
    try:
        settings = {"epsilon": epsilon if epsilon.isalpha() else float(epsilon)} if epsilon else {}
        chosen = STRATEGIES[strategy](**settings)
    except (TypeError, ValueError) as error:
        raise click.BadParameter(str(error), param_hint="--epsilon") from None
    rates = tabulate(reservoir)
    rng = random.Random(seed)
    with terminal.progress() as progress:
        rounds = progress.track(range(runs), description="Simulating")
        results = [one_run(chosen, rates, budget, rng) for _ in rounds]
    coins, challenger_trials, estimated, actual = zip(*results, strict=True)
    figures = {
        "coins_tested": statistics.fmean(coins),
        "test_length": sum(challenger_trials) / max(sum(coins) - runs, 1),
        "estimated_error": statistics.fmean(estimated),
        "actual_error": statistics.fmean(actual),
        "standard_error": statistics.stdev(actual) / runs**0.5,
        "regret": statistics.fmean(actual) - rates[0],
    }
    if as_json:
        terminal.print_json(figures)
    else:
        terminal.say(f"{strategy} on {reservoir}: {runs:,} runs of {budget:,} trials")
        row = [round(value, 4) for value in figures.values()]
        terminal.print_table(views.Table("", list(_HEADINGS.values()), [row]))
