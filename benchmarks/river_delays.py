"""The champion estimators on real streams in time order, with prompt labels and with late ones."""

import functools
import itertools
import math
import random
import statistics
from multiprocessing import Pool

import click
from river import (
    bandit,
    datasets,
    dummy,
    linear_model,
    metrics,
    naive_bayes,
    optim,
    preprocessing,
    stats,
    stream,
    tree,
)
from river import model_selection as selectors
from vega_datasets import local_data

from benchmarks.conditions import share
from streamsel.river import ChampionClassifier, ChampionRegressor
from tests.river import streams


def on_a_circle(name, turns):
    return {f"{name} {f.__name__}": f(2 * math.pi * turns) for f in (math.sin, math.cos)}


def temperatures():
    for time, degrees in local_data.seattle_temps().itertuples(index=False):
        yield (
            on_a_circle("hour", time.hour / 24) | on_a_circle("day", time.day_of_year / 365),
            degrees,
        )


def water_flow():
    for x, flow in datasets.WaterFlow():
        yield on_a_circle("hour", x["Time"].hour / 24) | {"weekday": x["Time"].weekday()}, flow


def rain():
    for day in local_data.seattle_weather().itertuples():
        yield {"high": day.temp_max, "low": day.temp_min, "wind": day.wind}, day.precipitation > 0


def rare_anomalies():
    """One in seven of the anomalies is kept, which leaves about 1%."""
    rng = random.Random(0)
    return [
        (x, bool(y)) for x, y in datasets.Shuttle().take(16_000) if not y or rng.random() < 1 / 7
    ]


PEERS = {"Bandit", "SuccessiveHalving", "HoeffdingRace"}
# The rows, the metric, and the long delay.
STREAMS = {
    "Seattle temperature": (temperatures, metrics.MAE(), 300),
    "WaterFlow": (water_flow, metrics.MAE(), 100),
    "TrumpApproval": (datasets.TrumpApproval, metrics.MAE(), 100),
    "Seattle rain": (rain, metrics.Accuracy(), 100),
    "Shuttle, 1% anomalies": (rare_anomalies, metrics.F1(), 500),
}


def models(metric):
    """The first stands for the model in service."""
    scaled = preprocessing.StandardScaler
    if isinstance(metric, metrics.MAE):
        linear = functools.partial(linear_model.LinearRegression, intercept_lr=0.1)
        return [
            *(scaled() | linear(optim.SGD(rate)) for rate in (0.01, 0.001, 0.05)),
            *(dummy.StatisticRegressor(stats.EWMean(fading)) for fading in (1, 0.01)),
            tree.HoeffdingTreeRegressor(leaf_prediction="mean", grace_period=50),
        ]
    return [
        *(
            scaled() | linear_model.LogisticRegression(optim.SGD(rate))
            for rate in (0.01, 0.001, 0.3)
        ),
        dummy.NoChangeClassifier(),
        naive_bayes.GaussianNB(),
        tree.HoeffdingTreeClassifier(grace_period=100),
    ]


def contenders(metric, rows):
    kind = "Regressor" if isinstance(metric, metrics.MAE) else "Classifier"
    ours = ChampionRegressor if kind == "Regressor" else ChampionClassifier
    first, *others = models(metric)
    policy = bandit.EpsilonGreedy(0.1, decay=0.001, burn_in=rows // 9, seed=0)
    peers = {"Bandit": {"policy": policy}, "SuccessiveHalving": {"budget": 3 * rows}}
    if not isinstance(metric, metrics.F1):  # it needs a mean over rows
        peers["HoeffdingRace"] = {"loss_range": 50} if kind == "Regressor" else {}
    return {
        **dict(enumerate(models(metric))),
        "guarded": ours(others, champion=first, metric=metric),
        "free": ours(models(metric), metric=metric),
        **{
            name: getattr(selectors, name + kind)(models(metric), metric=metric.clone(), **settings)
            for name, settings in peers.items()
        },
    }


def play(name, is_late):
    source, metric, delay = STREAMS[name]
    rows = list(source())
    delay = delay if is_late else None
    served = {
        key: answers(rows, model, delay) for key, model in contenders(metric, len(rows)).items()
    }
    scores = {key: measured(metric, pairs) for key, pairs in served.items()}
    pick = max if metric.bigger_is_better else min
    best = pick(range(len(models(metric))), key=scores.get)
    peer = pick(scores.keys() & PEERS, key=scores.get)
    gaps = (
        f"{ours} {scores[ours]:.4g} against {word} {scores[other]:.4g} "
        f"(se {gap_error(metric, served[ours], served[other]):.2g})"
        for ours, other, word in (
            ("guarded", 0, "the first alone"),
            ("free", best, "the best alone"),
            ("free", peer, peer),
        )
    )
    return f"{name}, delay {delay or 0}: " + "; ".join(gaps)


def answers(rows, model, delay):
    """(truth, answer) for each row, under the protocol of `progressive_val_score`."""
    waiting = {}
    pairs = []
    for number, x, y in stream.simulate_qa(rows, None, delay):
        if y is None:
            waiting[number] = model.predict_one(x)
        else:
            pairs.append((y, waiting.pop(number)))
            model.learn_one(x, y)
    return pairs


def measured(metric, pairs):
    metric = metric.clone()
    for truth, answer in pairs:
        if answer is not None:
            metric.update(truth, answer)
    return metric.get()


def gap_error(metric, ours, theirs, blocks=10):
    """The standard error of the gap, by leaving out each tenth of the stream in turn."""
    gaps = [
        measured(metric, ours[:start] + ours[end:])
        - measured(metric, theirs[:start] + theirs[end:])
        for start, end in itertools.pairwise(len(ours) * n // blocks for n in range(blocks + 1))
    ]
    return statistics.pstdev(gaps) * math.sqrt(blocks - 1)


@click.group(chain=True)
def main():
    pass


@main.command()
def real():
    with Pool(2) as pool:
        jobs = [(name, is_late) for name in STREAMS for is_late in (False, True)]
        print("\n".join(pool.starmap(play, jobs, 1)))


@main.command()
@click.option("--runs", default=200)
def equals(runs):
    with Pool(2) as pool:
        for delay in (None, 50):
            job = functools.partial(streams.equals_are_promoted, delay)
            promoted = share(pool.map(job, range(1000, 1000 + runs)))
            print(f"five equal challengers, delay {delay or 0}: any promotion in {promoted}")


@main.command()
@click.option("--runs", default=200)
def unlike(runs):
    with Pool(2) as pool:
        for name, is_better in itertools.product(streams.UNLIKE, (False, True)):
            job = functools.partial(streams.rows_to_promotion, name, is_better)
            rows = pool.map(job, range(1000, 1000 + runs))
            median = statistics.median(each or math.inf for each in rows)
            kind = "better" if is_better else "equal"
            print(f"{name}, {kind}: promoted in {share(map(bool, rows))}, median {median:,} rows")


if __name__ == "__main__":
    main()
