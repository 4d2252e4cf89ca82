"""Timing that sets rivals side by side in one run."""

import random
import time

from river import bandit


def best_of(rivals, rounds=7):
    """Each rival sets up and returns (work, steps). Gives the least microseconds a step."""
    least = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, prepare in rivals.items():
            work, steps = prepare()
            start = time.perf_counter()
            work()
            least[name] = min(least[name], (time.perf_counter() - start) / steps * 1e6)
    return least


def ucb(arms, steps):
    rng, policy, ids = random.Random(0), bandit.UCB(delta=1, seed=0), list(range(arms))
    rates = [rng.random() for _ in ids]

    def work(steps=steps):
        for _ in range(steps):
            arm = policy.pull(ids)
            policy.update(arm, rng.random() < rates[arm])

    work(arms)
    return work, steps
