"""Guarded and Race under rare events, real units, lost trials, fixed sets, batches and drift."""

import functools
import itertools
import math
import multiprocessing
import random
import statistics

import click

from tests.selection import conditions, scenarios
from tests.selection.conditions import AT_ANY_SCALE, BETTER, NO_BETTER, RACE_FAULTS

_job = None


def _run(seed):
    return _job(random.Random(seed))


def repeat(job, runs):
    """`job(rng)` with each of `runs` seeds. The pool's processes inherit it, as they are forked."""
    global _job
    _job = job
    first = click.get_current_context().find_root().params["seed"]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(_run, range(first, first + runs), chunksize=1 + runs // 50)


def share(hits):
    hits = list(hits)
    return f"{sum(hits)} of {len(hits)} ({statistics.fmean(hits):.1%})"


def promotions(name, match, runs, peer=None):
    pairs = repeat(functools.partial(conditions.pairs_to_promotion, match), runs)
    median = statistics.median(pairs)
    line = f"{name:48} promoted in {share(map(math.isfinite, pairs))}, median {median:,.0f} pairs"
    print(line + (f", {median / peer:.2f} of the peer's" if peer else ""), flush=True)


@click.group(chain=True)
@click.option("--seed", default=1_000_000)
def main(seed):
    pass


@main.command()
@click.option("--runs", default=200)
def scales(runs):
    for name, (match, peer) in AT_ANY_SCALE.items():
        promotions(name, match, runs, peer)
        promotions(f"{name}, no range", match._replace(loss_range=None), runs, peer)


@main.command()
@click.option("--runs", default=200)
def better(runs):
    for name, match in BETTER.items():
        promotions(name, match, runs)
    for lost in (0, 0.05):  # what it costs that lost trials could hide every error
        sides = (conditions.losing(conditions.coin(rate), lost) for rate in (0.002, 0.0005))
        promotions(f"errors 0.2% to 0.05%, {lost:.0%} lost", conditions.Match(*sides), runs // 5)


@main.command()
@click.option("--runs", default=400)
def ties(runs):
    for name, match in NO_BETTER.items():
        pairs = repeat(functools.partial(conditions.pairs_to_promotion, match), runs)
        line = f"{name:48} promoted in {share(map(math.isfinite, pairs))}"
        if match.loss_range is None:
            line += f", by a plain Duel in {share(repeat(functools.partial(accepts, match), runs))}"
        print(line, flush=True)


def accepts(match, rng):
    sign = 1 if match.measure == "loss" else -1
    sides = [lambda rng, side=side: sign * side(rng) for side in match[:2]]
    duel = scenarios.duel_of(*sides, rng, most=match.budget // 2, loss_range=None)
    return duel.verdict == "accept"


@main.command()
@click.option("--runs", default=400)
def covers(runs):
    def champion_covered(match, truths, rng):
        result = conditions.play(match, rng)[0].result()
        low, high = result.reward_interval or result.interval
        return low <= truths[result.champion == "new"] <= high

    for name, truths in {
        "0.20 to 0.15, 5% lost": (0.2, 0.15),
        "latency, no range": [median * math.exp(0.045) for median in (200, 150)],
        "revenue, no range, 5% lost": [buyers * math.exp(4.38) for buyers in (0.05, 0.075)],
    }.items():
        job = functools.partial(champion_covered, BETTER[name], truths)
        print(f"{name:48} Guarded's interval covers in {share(repeat(job, runs))}", flush=True)


@main.command()
@click.option("--runs", default=2000)
def fixed(runs):
    def both(rates, rng):
        table = conditions.shared_items(rng, rates=rates)
        return conditions.on_fixed_set(table, rng), conditions.mcnemar(*table) <= 0.05

    for rates in [(0.3, 0.2), (0.3, 0.3)]:
        ours, theirs = zip(*repeat(functools.partial(both, rates), runs), strict=True)
        print(f"200 items, {rates}: promoted in {share(ours)}, McNemar's {share(theirs)}")

    def without_a_range(match, rng):
        table = [[side(rng) for _ in range(200)] for side in match[:2]]
        return conditions.on_fixed_set(table, rng, loss_range=None)

    for name, match in NO_BETTER.items():
        if match.loss_range is None:
            promoted = share(repeat(functools.partial(without_a_range, match), runs))
            print(f"200 items, {name}: promoted in {promoted}", flush=True)


@main.command()
@click.option("--runs", default=200)
def batches(runs):
    def rows(sizes, rng):
        return conditions.rows_to_promotion(conditions.in_batches(*sizes), rng, most=200_000)

    def rows_at_random(split, rng):
        names = ("new" if rng.random() < split else "old" for _ in itertools.count())
        return conditions.rows_to_promotion(names, rng, most=200_000)

    sizes = [(1, 1), (500, 500), (2000, 2000), (900, 100), (100, 900)]
    jobs = {f"batches of {size}": functools.partial(rows, size) for size in sizes}
    jobs |= {f"{s:.0%} at random": functools.partial(rows_at_random, s) for s in (0.5, 0.1, 0.9)}
    for name, job in jobs.items():
        found = repeat(job, runs)
        median = statistics.median(found)
        print(f"{name:28} promoted in {share(map(math.isfinite, found))}, median {median:,} rows")


@main.command()
@click.option("--runs", default=400)
def faults(runs):
    for name, fault in RACE_FAULTS.items():
        results = repeat(functools.partial(conditions.race_latencies, **fault), runs)
        best = share(result.champion == 100 for result in results)
        blamed = share(any(each.clearly_more for each in r.lost_by) for r in results)
        print(f"{name:36} Race picks the best in {best}, and blames one in {blamed}", flush=True)
    rates = [0.1 + 0.8 * place / 499 for place in range(500)]
    for name, listed in {"best first": rates, "worst first": rates[::-1]}.items():
        regrets = repeat(functools.partial(conditions.race_regret, listed), runs)
        error = statistics.stdev(regrets) / runs**0.5
        print(f"500 listed, {name}: regret {statistics.fmean(regrets):.4f} ± {error:.4f}")


@main.command()
@click.option("--runs", default=400)
def ads(runs):
    def spread(rate):
        return [rate * (0.5 + place / 29) for place in range(30)]

    for rate in (0.005, 0.01, 0.05):
        lists = {"30 alike": [rate] * 30, "30 spread": spread(rate), "5 alike": [rate] * 5}
        lists["one of 30 is threefold"] = [3 * rate] + [rate] * 29
        jobs = {name: functools.partial(conditions.race_ads, ads) for name, ads in lists.items()}
        jobs["30 spread, no range"] = functools.partial(jobs["30 spread"], loss_range=None)
        for name, job in jobs.items():
            truths, estimates, covered = zip(*repeat(job, runs), strict=True)
            ratio = sum(estimates) / sum(truths)
            print(f"{rate:.1%}, {name:24} covers in {share(covered)}, estimate {ratio:.2f} x truth")


@main.command()
@click.option("--runs", default=200)
def drift(runs):
    for name, shape in conditions.DRIFTS.items():
        job = functools.partial(conditions.race_in_drift, shape)
        rates, covered = zip(*repeat(job, runs), strict=True)
        best = share(rate > 0.5 for rate in rates)
        print(f"{name:14} a list: Race picks the best in {best}, and covers in {share(covered)}")
        show_endless(name, job, runs)
    steady = conditions.DRIFTS["none"]
    for gain in (0.4, -0.4):
        job = functools.partial(conditions.race_in_drift, steady, gain=gain)
        show_endless(f"supply {gain:+}", job, runs)
    for name, load in conditions.LOADS.items():
        job = functools.partial(conditions.race_under_load, load)
        means, covered = zip(*repeat(job, runs), strict=True)
        picks = share(mean == 100 for mean in means)
        print(f"latencies, {name}: picks {picks}, covers in {share(covered)}")
    for broken, until, best in ((0.8, 1, 0.3), (0.45, 1, 0.3), (0.8, 0.6, 0.1)):
        job = functools.partial(conditions.race_with_a_break, broken, until)
        rates, covered = zip(*repeat(job, runs), strict=True)
        picks = share(rate == best for rate in rates)
        print(f"the best at {broken} until {until}: picks {picks}, covers in {share(covered)}")


def show_endless(name, job, runs):
    rates, covered = zip(*repeat(functools.partial(job, is_endless=True), runs), strict=True)
    found = f"{statistics.fmean(rates):.3f} ± {statistics.stdev(rates) / runs**0.5:.3f}"
    print(f"{name:14} endless: the winner has {found}, and covers in {share(covered)}")


if __name__ == "__main__":
    main()
