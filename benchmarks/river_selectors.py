"""The champion estimators beside river's selectors, on the same 30 candidates."""

import itertools
import random
import statistics
from functools import partial
from multiprocessing import Pool

import click
from river import bandit, datasets, linear_model, metrics, naive_bayes, optim, preprocessing, tree
from river import model_selection as selectors

from streamsel.river import ChampionClassifier, ChampionRegressor


def drifting(seed):
    concepts = (datasets.synth.Agrawal(function, seed=seed) for function in (0, 2, 5))
    return [row for concept in concepts for row in concept.take(2000)]


def shuffled(dataset, count=None):
    def rows(seed):
        everything = list(dataset())
        random.Random(seed).shuffle(everything)
        return everything[:count]

    return rows


STREAMS = {
    "Bananas": shuffled(datasets.Bananas, 4300),
    "Phishing": shuffled(datasets.Phishing),
    "ImageSegments": shuffled(datasets.ImageSegments),
    "Agrawal, drifting": drifting,
    "TrumpApproval (MAE)": lambda seed: list(datasets.TrumpApproval()),
}


def candidate(stream, rng):
    kind, step = rng.random(), optim.SGD(10 ** rng.uniform(-4, 0))
    shape = {"grace_period": rng.randint(20, 500), "max_depth": rng.randint(1, 12)}
    shape |= {"delta": 10 ** rng.uniform(-7, -1), "tau": rng.uniform(0.01, 0.2)}
    if "MAE" in stream:
        linear = linear_model.LinearRegression(step, intercept_lr=10 ** rng.uniform(-3, -0.5))
        return preprocessing.StandardScaler() | (
            linear if kind < 0.5 else tree.HoeffdingTreeRegressor(**shape)
        )
    if kind < 0.4:
        many = stream == "ImageSegments"
        linear = linear_model.SoftmaxRegression if many else linear_model.LogisticRegression
        return preprocessing.StandardScaler() | linear(step)
    if kind < 0.5:
        return naive_bayes.GaussianNB()
    return tree.HoeffdingTreeClassifier(leaf_prediction=rng.choice(["mc", "nb", "nba"]), **shape)


def play(stream, seed, rows, build):
    """The served accuracy or MAE, and the model updates."""
    rng, updates = random.Random(seed), itertools.count()
    models = [candidate(stream, rng) for _ in range(30)]
    for model in models:
        model.learn_one = lambda x, y, learn=model.learn_one: (next(updates), learn(x, y))[1]
    metric = metrics.MAE() if "MAE" in stream else metrics.Accuracy()
    selector = build(models, metric=metric.clone())
    for x, y in rows:
        metric.update(y, selector.predict_one(x))
        selector.learn_one(x, y)
    return metric.get(), next(updates)


def run(stream, name, budget, seed):
    rows, kind = STREAMS[stream](seed), "Regressor" if "MAE" in stream else "Classifier"
    if name == "Champion":
        ours = ChampionRegressor if kind == "Regressor" else ChampionClassifier
        # The champion's own updates are not part of the budget.
        return play(stream, seed, rows, partial(ours, budget=budget - len(rows)))
    policy = bandit.EpsilonGreedy(0.1, decay=0.001, burn_in=len(rows) // 9, seed=seed)
    settings = {
        "Bandit": {"policy": policy},
        "SuccessiveHalving": {"budget": 3 * len(rows)},
        "HoeffdingRace": {"loss_range": 50} if kind == "Regressor" else {},
    }
    return play(stream, seed, rows, partial(getattr(selectors, name + kind), **settings[name]))


def measure(pool, stream, name, budgets):
    """`budgets` has, for each seed, the updates allowed."""
    runs = pool.starmap(run, [(stream, name, budget, seed) for seed, budget in budgets.items()], 1)
    scores, updates = zip(*runs, strict=True)
    mean, error = statistics.fmean(scores), statistics.stdev(scores) / len(scores) ** 0.5
    print(
        f"{stream:20} {name:18} {mean:.4f} ± {error:.4f} {statistics.fmean(updates):9,.0f} updates"
    )
    return mean, dict(zip(budgets, updates, strict=True))


@click.command()
@click.option("--seeds", default=20)
@click.option("--first-seed", default=100)
def main(seeds, first_seed):
    unlimited = dict.fromkeys(range(first_seed, first_seed + seeds))
    with Pool(2) as pool:
        for stream in STREAMS:
            names = ("Bandit", "SuccessiveHalving", "HoeffdingRace")
            peers = [measure(pool, stream, name, unlimited) for name in names]
            _, updates = (min if "MAE" in stream else max)(peers, key=lambda peer: peer[0])
            measure(pool, stream, "Champion", updates)


if __name__ == "__main__":
    main()
