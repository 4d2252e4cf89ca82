"""The ordinary conditions of a live system, run briefly by the tests and at length by a benchmark.

A side of a duel is a function from a generator to an outcome, None for a lost trial.
"""

import math
from statistics import NormalDist, fmean
from typing import NamedTuple

import streamsel as ss
from tests.simulation import of_kind


def coin(rate):
    return lambda rng: rng.random() < rate


def latency(median):
    return lambda rng: min(median * rng.lognormvariate(0, 0.3), 5000)


def revenue(buyers):
    return lambda rng: min(rng.lognormvariate(3.88, 1), 10_000) if rng.random() < buyers else 0


def losing(side, share):
    return lambda rng: None if rng.random() < share else side(rng)


def losing_failures(rate, share):
    return lambda rng: rng.random() < rate and (None if rng.random() < share else True)


class Match(NamedTuple):
    champion: object
    challenger: object
    measure: str = "loss"
    loss_range: tuple | None = (0, 1)
    budget: int = 2_000_000
    margin: float = 0.0


# With the median pairs that a mixture of Gaussian bets, scaled to the data, took at alpha = 0.05.
AT_ANY_SCALE = {
    "errors 0.2% to 0.05%": (Match(coin(0.002), coin(0.0005)), 12_600),
    "clicks 0.1% to 0.2%": (Match(coin(0.001), coin(0.002), "reward"), 21_900),
    "conversion 2.0% to 2.4%": (Match(coin(0.02), coin(0.024), "reward"), 17_800),
    "conversion 10% to 11%": (Match(coin(0.1), coin(0.11), "reward"), 12_000),
    "errors 0.20 to 0.19": (Match(coin(0.2), coin(0.19)), 26_900),
    "revenue, 5% to 7.5% buy": (Match(revenue(0.05), revenue(0.075), "reward", (0, 10_000)), 3600),
}
BETTER = {
    "latency 200 to 150": Match(latency(200), latency(150), loss_range=(0, 30_000)),
    "latency, no range": Match(latency(200), latency(150), loss_range=None),
    "0.20 to 0.15, 5% lost": Match(
        losing(coin(0.2), 0.05), losing(coin(0.15), 0.05), budget=20_000
    ),
    "0.20 to 0.15, 10% lost": Match(losing(coin(0.2), 0.1), losing(coin(0.15), 0.1), budget=20_000),
    "0.20 to 0.10, the champion loses 10%": Match(losing(coin(0.2), 0.1), coin(0.1), budget=20_000),
    "latency, 5% lost": Match(
        losing(latency(200), 0.05), losing(latency(150), 0.05), loss_range=(0, 30_000)
    ),
    "clicks, 5% lost": Match(losing(coin(0.001), 0.05), losing(coin(0.002), 0.05), "reward"),
    "revenue, no range, 5% lost": Match(
        losing(revenue(0.05), 0.05), losing(revenue(0.075), 0.05), "reward", None
    ),
    "equal at 0.20, margin -0.02": Match(coin(0.2), coin(0.2), margin=-0.02),
}
NO_BETTER = {
    "equal at 0.20": Match(coin(0.2), coin(0.2), budget=40_000),
    "equal at 1%, no range": Match(coin(0.01), coin(0.01), loss_range=None, budget=40_000),
    "equal revenue, no range": Match(revenue(0.05), revenue(0.05), "reward", None, 40_000),
    "1 against lognormal": Match(
        lambda _: 1, lambda rng: rng.lognormvariate(-0.5, 1), loss_range=None, budget=40_000
    ),
    "1 against 50 in 2%": Match(
        lambda _: 1, lambda rng: 50 * (rng.random() < 0.02), loss_range=None, budget=40_000
    ),
    "a tenth of its failures lost": Match(coin(0.2), losing_failures(0.2, 0.1), budget=40_000),
    "the champion loses 20%": Match(losing(coin(0.2), 0.2), coin(0.2), budget=40_000),
    "0.20 to 0.22, margin -0.02": Match(coin(0.2), coin(0.22), budget=40_000, margin=-0.02),
}


def play(match, rng):
    """Gives the selector, and its events up to the first verdict."""
    selector = ss.Selector(
        ["new"],
        champion="old",
        budget=match.budget,
        loss_range=match.loss_range,
        strategy=ss.Guarded(margin=match.margin),
    )
    sides = {"old": match.champion, "new": match.challenger}
    for trial in iter(selector.ask, None):
        if (value := sides[trial.candidate](rng)) is None:
            events = selector.expire(trial)
        else:
            events = selector.tell(trial, **{match.measure: value})
        if events:
            return selector, events
    return selector, []


def pairs_to_promotion(match, rng):
    promoted = of_kind(ss.Promoted, play(match, rng)[1])
    return promoted[0].spent / 2 if promoted else math.inf


def shared_items(rng, size=200, rates=(0.3, 0.2), correlation=0.5):
    """Failures of two candidates, on items whose difficulty they share."""
    bars = [NormalDist().inv_cdf(rate) for rate in rates]
    shared, own = math.sqrt(correlation), math.sqrt(1 - correlation)
    difficulties = [rng.gauss(0, shared) for _ in range(size)]
    return [[item + rng.gauss(0, own) < bar for item in difficulties] for bar in bars]


def mcnemar(ours, theirs):
    """The exact one-sided p-value."""
    wins = sum(a and not b for a, b in zip(ours, theirs, strict=True))
    n = sum(a != b for a, b in zip(ours, theirs, strict=True))
    return sum(math.comb(n, k) for k in range(wins, n + 1)) / 2**n


def on_fixed_set(table, rng, **settings):
    """Whether a challenger is promoted. Candidate 0 is the champion."""
    selector = ss.Selector(
        range(1, len(table)),
        champion=0,
        budget=None,
        cases=len(table[0]),
        seed=rng.getrandbits(31),
        **settings,
    )
    return selector.run(loss=lambda trial: table[trial.candidate][trial.case]).champion != 0


def rows_to_promotion(names, rng, rates=(0.8, 0.85), most=40_000):
    """`names` says whose each observed outcome is."""
    selector = ss.Selector(["new"], champion="old", budget=most)
    for name in names:
        selector.observe(name, reward=rng.random() < rates[name == "new"])
        if selector.champion == "new" or selector.spent == most:
            break
    return selector.spent if selector.champion == "new" else math.inf


def in_batches(ours, theirs):
    while True:
        yield from ["old"] * ours + ["new"] * theirs


def race_latencies(rng, is_lost=lambda trial, rng: False, hangs=False, loss_range=(0, 5000)):
    """Ten candidates of 100 to 190 ms. With `hangs`, the best one's first trial never ends."""
    medians = range(100, 200, 10)
    selector = ss.Selector(medians, budget=600, loss_range=loss_range, seed=rng.getrandbits(31))
    hung = []
    for trial in iter(selector.ask, None):
        if hangs and trial.candidate == 100 and not hung:
            hung.append(trial)
        elif is_lost(trial, rng):
            selector.expire(trial)
        else:
            selector.tell(trial, loss=latency(trial.candidate)(rng))
    for trial in hung:
        selector.expire(trial)
    return selector.result()


RACE_FAULTS = {
    "no fault": {},
    "no range": {"loss_range": None},
    "1% lost": {"is_lost": lambda trial, rng: rng.random() < 0.01},
    "5% lost": {"is_lost": lambda trial, rng: rng.random() < 0.05},
    "an early outage of 50": {"is_lost": lambda trial, rng: 15 <= trial.id < 65},
    "a late outage of 50": {"is_lost": lambda trial, rng: 300 <= trial.id < 350},
    "the best one's first trial hangs": {"hangs": True},
}


def race_regret(rates, rng):
    result = ss.select(
        rates, budget=1000, seed=rng.getrandbits(31), loss=lambda t: rng.random() < t.candidate
    )
    return result.champion - min(rates)


def race_ads(rates, rng, budget=4000, **settings):
    """The winner's true rate, its estimate, and whether its interval covers."""
    result = ss.select(
        range(len(rates)),
        budget=budget,
        seed=rng.getrandbits(31),
        reward=lambda trial: rng.random() < rates[trial.candidate],
        **settings,
    )
    truth = rates[result.champion]
    low, high = result.reward_interval
    return truth, result.reward, low <= truth <= high


# What moves all candidates alike, from -1 to 1, by the share of the run that is over.
DRIFTS = {
    "none": lambda time: 0,
    "rising": lambda time: 2 * time - 1,
    "falling": lambda time: 1 - 2 * time,
    "a step": lambda time: 0.5 if time > 0.3 else -0.5,
    "three cycles": lambda time: math.sin(6 * math.pi * time),
    "twenty cycles": lambda time: math.sin(40 * math.pi * time),
    "twenty mild": lambda time: 0.4 * math.sin(40 * math.pi * time),
    "an outage": lambda time: -math.inf if 0.5 <= time < 0.53 else 0,
    "a late outage": lambda time: -math.inf if 0.94 <= time < 0.97 else 0,
}


def race_in_drift(drift, rng, is_endless=False, budget=5000, gain=0):
    """Drift moves every rate by up to 0.25. In a list of 30, one is at 0.55 and the rest at 0.45.

    An endless supply gets better by `gain` over the run.
    Gives the winner's rate without the drift, and whether its interval covers its true mean.
    """
    listed = [(0.55, 0), *((0.45, n) for n in range(1, 30))]

    def draw(n):
        return rng.gauss(0.5 + gain * (selector.spent / budget - 0.5 if n else -0.5), 0.07), n

    source = draw if is_endless else listed
    selector = ss.Selector(source, budget=budget, seed=rng.getrandbits(31))
    levels = [drift(step / budget) / 4 for step in range(budget)]
    for level, trial in zip(levels, iter(selector.ask, None), strict=True):
        selector.tell(trial, reward=rng.random() < trial.candidate[0] + level)
    rate, _ = selector.champion
    low, high = selector.result().reward_interval
    return rate, low <= fmean(min(max(rate + level, 0), 1) for level in levels) <= high


# What becomes of all candidates' latencies, by the share of the run that is over.
LOADS = {
    "timeouts for 1%": lambda time, ms: 5000 + ms / 20 if 0.5 <= time < 0.51 else ms,
    "timeouts for 5%": lambda time, ms: 5000 + ms / 20 if 0.9 <= time < 0.95 else ms,
    "twice as slow": lambda time, ms: 2 * ms if time > 0.35 else ms,
    "ten cycles": lambda time, ms: ms * (1 + 0.3 * math.sin(20 * math.pi * time)),
}


def race_under_load(load, rng, budget=2000):
    """Ten candidates of 100 to 190 ms. Gives the winner, and whether its interval covers."""
    means = range(100, 200, 10)
    selector = ss.Selector(means, budget=budget, loss_range=None, seed=rng.getrandbits(31))
    for step, trial in enumerate(iter(selector.ask, None)):
        ms = trial.candidate * rng.lognormvariate(-0.045, 0.3)
        selector.tell(trial, loss=load(step / budget, ms))
    low, high = selector.result().interval
    mean = fmean(load(step / budget, selector.champion) for step in range(budget))
    return selector.champion, low <= mean <= high


def race_with_a_break(broken, until, rng, budget=4000):
    """The best of five has the error rate `broken` from half of the budget `until` a share of it.

    Gives the winner's error rate at the end, and whether its interval covers that.
    """

    def rate(candidate, time):
        return broken if candidate == 0.1 and 0.5 < time <= until else candidate

    selector = ss.Selector([0.1, 0.3, 0.35, 0.4, 0.5], budget=budget, seed=rng.getrandbits(31))
    result = selector.run(loss=lambda t: rng.random() < rate(t.candidate, selector.spent / budget))
    low, high = result.interval
    return rate(result.champion, 1), low <= rate(result.champion, 1) <= high
