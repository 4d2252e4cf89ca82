"""Simulations of Guarded and Duel, run briefly by the tests and at length by a benchmark."""

import math
import random

import streamsel as ss
from tests.simulation import coin, promotions, run_delayed

RATE = 0.3


def duel(champion_rate, challenger_rate, rng, most=10**6, **settings):
    test = ss.Duel(**settings)
    while test.verdict is None and test.n < most:
        test.update(rng.random() < champion_rate, rng.random() < challenger_rate)
    return test


def finds_the_good_one(rng):
    def challenger(_):
        return 0.1 if rng.random() < 1 / 50 else rng.uniform(0.2, 0.5)

    selector = ss.Selector(challenger, champion=0.2, budget=10_000)
    return any(promotions([e]) and e.candidate == 0.1 for e in selector.iter_run(loss=coin(rng)))


def _any_promotion(challengers, outcome, out=1, **settings):
    selector = ss.Selector(iter(range(challengers)), champion="old", budget=None, **settings)
    return bool(promotions(run_delayed(selector, outcome, out=out, until=ss.Promoted)))


def prompt(challengers, rng):
    return _any_promotion(challengers, lambda trial: rng.random() < RATE)


def slow_failures(challengers, rng):
    return _any_promotion(challengers, lambda trial: rng.random() < RATE, out=32)


def lost_trials(challengers, rng):
    """The worst kind: challengers lose their failures, and the champion its successes."""

    def outcome(trial):
        failed = rng.random() < RATE
        return None if failed != (trial.candidate == "old") and rng.random() < 0.5 else failed

    return _any_promotion(challengers, outcome, out=8)


def fixed_cases(challengers, rng):
    salt = rng.getrandbits(32)

    def outcome(trial):
        return random.Random(f"{salt} {trial.candidate} {trial.case}").random() < RATE

    return _any_promotion(challengers, outcome, cases=200, seed=salt)


def common_drift(challengers, rng):
    phase = rng.uniform(0, 7)
    return _any_promotion(
        challengers, lambda t: rng.random() < 0.4 + 0.3 * math.sin(phase + t.id / 300)
    )


def split_traffic(challengers, rng):
    """95% of drifting traffic goes to the champion. Each challenger gets 60 outcomes or so."""
    selector = ss.Selector(range(challengers), champion="old", budget=None)
    for step in range(1200 * challengers):
        candidate = step // 1200 if rng.random() < 0.05 else "old"
        if promotions(
            selector.observe(candidate, loss=rng.random() < 0.4 + 0.3 * math.sin(step / 300))
        ):
            return True
    return False


EQUALS = {
    scenario.__name__.replace("_", " "): scenario
    for scenario in (prompt, slow_failures, lost_trials, fixed_cases, common_drift, split_traffic)
}
