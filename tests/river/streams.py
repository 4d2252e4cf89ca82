"""Models whose errors the stream decides, shared by tests and benchmarks."""

import math
import random

from river import base, evaluate, metrics

from streamsel.river import ChampionClassifier


class Column(base.Classifier):
    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


class Value(base.Regressor):
    __init__ = Column.__init__
    learn_one = Column.learn_one
    predict_one = Column.predict_one


class Chances(base.Classifier):
    __init__ = Column.__init__
    learn_one = Column.learn_one
    predict_proba_one = Column.predict_one


def with_error_rates(rates, rows, rng):
    """Column k of a row is what model k answers."""
    for _ in range(rows):
        y = rng.random() < 0.5
        yield {name: y != (rng.random() < rate) for name, rate in enumerate(rates)}, y


def guard(challengers, kind=ChampionClassifier, model=Column, **settings):
    return kind([model(name + 1) for name in range(challengers)], model(0), **settings)


def served(model, rows, metric=None, **settings):
    metric = metric or metrics.Accuracy()
    return evaluate.progressive_val_score(rows, model, metric, **settings).get()


def equals_are_promoted(delay, seed, rows=3000):
    rng = random.Random(seed)
    model = guard(5)
    stream = ((x | {"id": rng.random()}, y) for x, y in with_error_rates([0.3] * 6, rows, rng))
    served(model, stream, delay=delay)
    return bool(model.history)


def ranker(skill, centre, spread):
    """Its area depends on its skill alone. The other two are of its log odds."""

    def answer(y, rng):
        chance = 1 / (1 + math.exp(-centre - spread * rng.gauss(skill * y, 1)))
        return {True: chance, False: 1 - chance}

    return answer


def detector(recall, false_alarms):
    return lambda y, rng: rng.random() < (recall if y else false_alarms)


def steady(row):
    return 0.2


def growing(row):
    return 0.05 + 0.45 * min(row / 1500, 1)


# The share of positives, the champion, a challenger that is just as good, and a better one.
UNLIKE = {
    "timid and bold": (steady, ranker(1, -1.1, 0.02), ranker(1, -3, 4), ranker(1.5, -3, 4)),
    "bold and timid": (steady, ranker(1, -3, 4), ranker(1, -1.1, 0.02), ranker(1.5, -1.1, 0.02)),
    "low and high": (steady, ranker(1, -4, 1), ranker(1, 1, 1), ranker(1.5, 1, 1)),
    "low and high, growing": (growing, ranker(1, -4, 1), ranker(1, 1, 1), ranker(1.5, 1, 1)),
    "shy and eager, growing": (
        growing,
        detector(0.5, 0.05),
        detector(0.95, 0.5),
        detector(0.95, 0.3),
    ),
}


def rows_to_promotion(name, is_better, seed, rows=5000):
    """By ROCAUC for rankers, and by BalancedAccuracy for detectors. None if there is none."""
    share, champion, *challengers = UNLIKE[name]
    rng = random.Random(seed)
    if isinstance(champion(True, rng), dict):
        model = guard(1, model=Chances, metric=metrics.ROCAUC())
    else:
        model = guard(1, metric=metrics.BalancedAccuracy())
    for row in range(rows):
        y = rng.random() < share(row)
        model.learn_one({0: champion(y, rng), 1: challengers[is_better](y, rng)}, y)
        if model.history:
            return row
    return None
