"""Markov reward processes with known answers, for tests and benchmarks."""

import numpy as np
import pandas as pd

import streamsel as ss

DYNAMICS = np.array([[0.9, 0.1, 0], [0, 0.1, 0.9], [0.2, 0, 0.8]])
DYNAMICS_GRIDS = {"merged": ss.Grid({"s": [2]}), "true": ss.Grid({"s": "each"})}
DYNAMICS_GRIDS["split"] = ss.Grid({"s": "each", "noise": "each"})


def walk(transitions, who, rng):
    """One state for each entry of `who`, each trajectory going its own way."""
    limits, at, states = transitions.cumsum(axis=1)[:, :-1], {}, []
    for key, luck in zip(who.tolist(), rng.random(len(who)).tolist(), strict=True):
        at[key] = limits[at[key]].searchsorted(luck) if key in at else rng.integers(len(limits))
        states.append(at[key])
    return np.array(states)


def dynamics(length, rng, trajectories=1):
    """Two states share a mean reward, and differ only in where they lead."""
    who = rng.integers(trajectories, size=length)
    states = walk(DYNAMICS, who, rng)
    rewards = (states < 2) + rng.normal(size=length)
    return {"s": states, "noise": rng.integers(2, size=length), "who": who, "reward": rewards}


def scored(columns, mappings, **settings):
    scorer = ss.MRPScorer(mappings, **settings)
    scorer.update_many(columns, "reward", columns.get("who"))
    return scorer


def artificial(length, rng):
    """Twenty true states, against k-means on noisy features for the other sizes from 2 to 40."""
    states = walk(rng.dirichlet(np.ones(20), 20), np.zeros(1000 + length), rng)
    features = rng.uniform(0, 20, (20, 7))[states] + rng.normal(size=(len(states), 7))
    columns = {str(k): _k_means(features[:1000], features[1000:], k, rng) for k in range(2, 41)}
    columns["20"] = states[1000:]
    grids = {name: ss.Grid({name: "each"}) for name in columns}
    return scored({**columns, "reward": rng.normal(rng.random(20)[states[1000:]], 0.05)}, grids)


def _k_means(training, points, k, rng):
    def nearest(points):
        return ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)

    centres = rng.choice(training, k, replace=False)
    for _ in range(10):
        members = np.eye(k)[nearest(training)]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes, members.T @ training / np.maximum(sizes, 1), centres)
    return nearest(points)


NOISES = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "heavy-tailed": lambda rng, n: rng.pareto(1.5, n),
    "mostly zero": lambda rng, n: (rng.random(n) < 0.03) * rng.exponential(size=n),
}


def noise_features(rng, n):
    kinds = rng.choice(list("abcdefgh"), n)
    return {
        "x": rng.random(n),
        "count": rng.poisson(3, n),
        "kind": kinds,
        "flag": rng.integers(2, size=n),
    }


def slow(rng, n, memory):
    """Standard normal values, each correlated with the one before by `memory`."""
    values = rng.normal(size=n)
    shocks = values * np.sqrt(1 - memory**2)
    for step in range(1, n):
        values[step] = memory * values[step - 1] + shocks[step]
    return values


def customers(rng, count=200, rows=20, effect=0.0, interleaved=False, guest=0):
    """Each has a level of their own, worth a correlation of 0.3, and features that never change."""
    who = np.tile(np.arange(count), rows) if interleaved else np.repeat(np.arange(count), rows)
    who = np.insert(who, rng.integers(len(who), size=guest), 0)  # one id with many more rows
    fixed = {"age": rng.random(count), "income": rng.random(count)}
    fixed |= {"plan": rng.integers(2, size=count), "postcode": rng.permutation(count)}
    fixed["region"] = rng.choice([f"r{n}" for n in range(40)], count)
    columns = {name: values[who] for name, values in fixed.items()}
    level = rng.normal(0, np.sqrt(0.3), count)[who] + effect * columns["plan"]
    return columns | {"who": who, "reward": rng.normal(level, np.sqrt(0.7))}


def series(rng, n=2000, effect=0.0, memory=0.9):
    """Noise that lasts, beside a slow feature and a fast one."""
    columns = {"row": np.arange(n), "slow": slow(rng, n, 0.99), "fast": rng.random(n)}
    return columns | {"reward": slow(rng, n, memory) + effect * (columns["fast"] > 0.5)}


def ever_clear(columns, mappings, reads):
    scorer = ss.MRPScorer(mappings)
    for rows in np.array_split(np.arange(len(columns["reward"])), reads):
        part = {name: values[rows] for name, values in columns.items()}
        scorer.update_many(part, "reward", part.get("who"))
        if scorer.lead().clear:
            return True
    return False


def panel(seed=0):
    """Fifty customers, one after another, who share good and bad days. Weather has no part."""
    rng = np.random.default_rng(seed)
    day = np.tile(np.arange(300), 50)
    columns = {"who": np.repeat(np.arange(50), 300), "day": day}
    columns["weather"] = slow(rng, 300, 0.95)[day]
    columns["paid"] = rng.normal(slow(rng, 300, 0.9)[day])
    return pd.DataFrame(columns)
