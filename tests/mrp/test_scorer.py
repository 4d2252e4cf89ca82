import itertools
import json
import math
import random
import statistics
from collections import defaultdict

import numpy as np
import pytest

import streamsel as ss
from benchmarks import cdnow

PARITY = {"one": lambda n: 0, "parity": lambda n: n % 2, "mod 6": lambda n: n % 6}


def noisy_parity(count, seed=0):
    rng = random.Random(seed)
    return [(n, n % 2 + rng.gauss(0, 0.5)) for n in rng.choices(range(60), k=count)]


@pytest.mark.parametrize("unit", [1, 100])
def test_cdnow(unit):
    table = cdnow.load()
    scorer = ss.MRPScorer({name: ss.Grid(grid) for name, grid in cdnow.GRIDS.items()})
    scorer.update_many(table, table["spend"] * unit)
    scores = scorer.scores().values()
    assert [score.states for score in scores] == [1, 17, 5, 7, 35, 150, 452, 23_570]
    expected = [535.220691, 515.375613, 499.275541, 472.295842]
    expected += [452.547887, 451.420522, 444.594626, 348.411494]
    assert [score.mse / unit**2 for score in scores] == pytest.approx(expected, abs=1e-6)
    assert scorer.best == "R5 x M7"


def test_the_talks_rule():
    rows, groups = noisy_parity(500), defaultdict(list)
    for n, reward in rows:
        groups[n % 6].append(reward)
    mse = sum(len(group) * statistics.pvariance(group) for group in groups.values()) / 500
    score = ss.MRPScorer(PARITY, penalty=lambda t: t**0.6).consume(rows)["mod 6"]
    assert (score.mse, score.rmse**2) == pytest.approx((mse, mse))
    assert score.score == pytest.approx(mse + 6 * 500**0.6 / 500)


@pytest.mark.parametrize(("scale", "offset"), [(100, 0), (1, 1e8), (1e-9, 0)])
def test_units_do_not_matter(scale, offset):
    rows, scorer = noisy_parity(3000), ss.MRPScorer(PARITY)
    moved = scorer.consume((n, reward * scale + offset) for n, reward in rows)
    for name, score in ss.MRPScorer(PARITY).consume(rows).items():
        assert moved[name].score / scale**2 == pytest.approx(score.score, rel=1e-7)
    assert scorer.best == "parity"


@pytest.mark.parametrize(("penalty", "pick"), [(None, "true"), ("aic", "one"), ("bic", "one")])
def test_the_example_where_likelihood_fails(penalty, pick):
    for seed in range(20):
        rng = random.Random(seed)
        path = itertools.accumulate(rng.choices([1, 2], k=1000), lambda s, step: (s + step) % 3)
        scorer = ss.MRPScorer({"one": lambda s: 0, "true": lambda s: s}, penalty=penalty)
        scorer.consume((state % 3, state % 3 > 0) for state in path)
        assert scorer.best == pick


@pytest.mark.parametrize("penalty", [None, lambda t: 0])
def test_ties_go_to_the_smaller_mapping(penalty):
    scorer = ss.MRPScorer(dict(reversed(PARITY.items())), penalty=penalty)
    scorer.consume((n, 0.1 + 0.7 * (n % 2)) for n in range(1000))
    assert scorer.best == "parity"


@pytest.mark.parametrize("draw", [lambda g: g.normal(size=300), lambda g: g.random(300) < 0.03])
def test_a_nearly_unique_mapping_never_wins(draw):
    for seed in range(100):
        scorer = ss.MRPScorer({"id": lambda n: min(n, 297), "one": lambda n: 0})
        scorer.update_many(range(300), draw(np.random.default_rng(seed)))
        assert scorer.best == "one"


def test_a_mapping_past_its_limit_is_set_aside():
    scorer = ss.MRPScorer({"id": lambda n: n, **PARITY}, max_states=100)
    scorer.consume((n, n % 2) for n in range(100_000))
    size = len(json.dumps(scorer.snapshot()))
    scorer.consume((n, n % 2) for n in range(100_000, 200_000))
    assert scorer.set_aside == {"id": "more than 100 states"}
    assert (scorer.best, list(scorer.scores())) == ("parity", list(PARITY))
    assert len(json.dumps(scorer.snapshot())) < 1.01 * size


@pytest.mark.parametrize(
    ("observation", "reward", "cause"),
    [
        ({"x": 0, "c": "a"}, 1, "'inverse' failed: ZeroDivisionError"),
        ({"x": 2, "c": "a"}, 1, "'inverse' failed: TypeError: .*unhashable"),
        ({"x": "1", "c": "a"}, 1, "'grid' failed: feature 'x' must be a number"),
        ({"x": 1, "c": []}, 1, "'grid' failed: feature 'c' is not a single value"),
        (7, 1, "no named features"),
        ({"x": 1, "c": "a"}, math.nan, "reward"),
        ({"x": 1, "c": "a"}, 1e200, "reward"),
        ({"x": 1, "c": "a"}, None, "reward"),
    ],
)
def test_a_bad_observation_counts_nowhere(observation, reward, cause):
    inverse = lambda o: [] if o["x"] == 2 else 1 / o["x"]  # noqa: E731
    scorer = ss.MRPScorer({"grid": ss.Grid({"x": [1], "c": "each"}), "inverse": inverse})
    good = {"x": 1, "c": "a"}
    scorer.update(good, 2.0)
    before = scorer.snapshot()
    with pytest.raises(ValueError, match=cause):
        scorer.update(observation, reward, "new")
    with pytest.raises(ValueError, match=cause):
        scorer.update_many([good, observation], [1, reward], ["new", "new"])
    assert scorer.snapshot() == before
    scorer.update(good, 4.0)
    assert [score.mse for score in scorer.scores().values()] == [1, 1]


def test_each_edge_starts_a_bin():
    grid = ss.Grid({"x": [2, 4]})
    assert [grid({"x": x})[0] for x in (-math.inf, 1.9, 2, 3.9, 4, math.inf)] == [0, 0, 1, 1, 2, 2]
    for bad in ([2, 2], "all", [math.nan], 3):
        with pytest.raises(ValueError, match="'x'"):
            ss.Grid({"x": bad})


def test_iter_consume_is_lazy_and_yields_changes():
    scorer = ss.MRPScorer(PARITY)
    changes = scorer.iter_consume(((n, n % 2 * (n >= 100)) for n in itertools.count()), every=100)
    assert scorer.best is None
    assert (next(changes), next(changes), scorer.observations) == ("one", "parity", 300)


def test_snapshot_keeps_every_kind_of_state():
    states = [None, True, 2, 2.5, "2", (1, ("a", None)), math.inf, float("nan"), np.int64(7)]
    mappings = {"kinds": lambda n: states[n % 9]}
    scorer, rows = ss.MRPScorer(mappings), noisy_parity(400)
    scorer.consume(rows[:200])
    restored = ss.MRPScorer.restore(json.loads(json.dumps(scorer.snapshot())), mappings)
    assert restored.consume(rows[200:]) == scorer.consume(rows[200:])
    assert restored.scores()["kinds"].states == 9
    assert restored.snapshot() == scorer.snapshot()


def test_snapshot_refusals():
    scorer = ss.MRPScorer({"odd": frozenset})
    scorer.update([1], 1)
    with pytest.raises(ss.SnapshotError, match="frozenset"):
        scorer.snapshot()
    saved = ss.MRPScorer({"g": ss.Grid({"x": [1]})}, penalty=math.sqrt).snapshot()
    with pytest.raises(ss.SnapshotError, match="penalty="):
        ss.MRPScorer.restore(saved, {"g": ss.Grid({"x": [1]})})
    with pytest.raises(ss.SnapshotError, match="do not match"):
        ss.MRPScorer.restore(saved, {"g": ss.Grid({"x": [2]})}, penalty=math.sqrt)


def test_different_scorers_do_not_merge():
    for other in (
        ss.MRPScorer({"one": len}),
        ss.MRPScorer(PARITY, 1),
        ss.MRPScorer(PARITY, 0, abs),
    ):
        with pytest.raises(ValueError, match="cannot be merged"):
            ss.MRPScorer(PARITY) + other
