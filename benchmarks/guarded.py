"""Guarded's false promotions and power, and the length of duels."""

import math
import random
import statistics

import click

from tests.selection import scenarios

DUELS = [(0.2, 0.15), (0.2, 0.1), (0.5, 0.4), (0.02, 0.01)]


def share(hits, runs):
    rate = sum(hits) / runs
    return f"{rate:.1%} ± {math.sqrt(rate * (1 - rate) / runs):.1%}"


def power(rng):
    for rates in DUELS:
        duels = [scenarios.duel(*rates, rng) for _ in range(1000)]
        accepted = share((duel.verdict == "accept" for duel in duels), len(duels))
        median = statistics.median(duel.n for duel in duels)
        print(f"duel {rates}: median {median:.0f}, accepts {accepted}")
    found = share((scenarios.finds_the_good_one(rng) for _ in range(500)), 500)
    print(f"promotes a good challenger within 10,000 trials: {found}")


@click.command()
@click.option("--runs", default=100)
@click.option("--seed", default=1000)
@click.option("--only", multiple=True, type=click.Choice(list(scenarios.EQUALS)))
def main(runs, seed, only):
    rng = random.Random(seed)
    if not only:
        power(rng)
    for name in only or scenarios.EQUALS:
        promoted = share((scenarios.EQUALS[name](1000, rng) for _ in range(runs)), runs)
        print(f"1,000 equal challengers, {name}: any promotion in {promoted}", flush=True)


if __name__ == "__main__":
    main()
