"""The scorer beside dictionaries of river.stats.Var, and its time and memory as data grows."""

import bisect
import resource
import time
from collections import defaultdict
from functools import partial

import numpy as np
from river import stats

import streamsel as ss
from benchmarks.timing import best_of

RNG = np.random.default_rng(0)


def columns(n):
    return {name: RNG.random(n) for name in "abcr"}


def grid_specs(count):
    cuts = np.arange(1, 20) / 20
    return [
        {f: sorted(RNG.choice(cuts, RNG.integers(1, 6), False).tolist()) for f in "abc"}
        for _ in range(count)
    ]


def by_hand(spec):
    """The fastest plain Python form of a grid, for the peer."""
    a, b, c, place = *spec.values(), bisect.bisect_right
    return lambda o: (place(a, o["a"]), place(b, o["b"]), place(c, o["c"]))


def dictionaries(functions, rows):
    tables = [(function, defaultdict(stats.Var)) for function in functions]

    def work():
        for row in rows:
            reward = row["r"]
            for function, table in tables:
                table[function(row)].update(reward)

    return work, len(rows)


def scorer_of(mappings):
    return ss.MRPScorer({str(place): mapping for place, mapping in enumerate(mappings)})


def update(mappings, rows):
    scorer = scorer_of(mappings)

    def work():
        for row in rows:
            scorer.update(row, row["r"])
        scorer.scores()

    return work, len(rows)


def update_many(mappings, table):
    scorer = scorer_of(mappings)
    return lambda: (scorer.update_many(table, "r"), scorer.scores()), len(table["r"])


def growth(grids):
    scorer, start = scorer_of(grids), time.perf_counter()
    while scorer.observations < 10_000_000:
        scorer.update_many(columns(250_000), "r")
        if scorer.observations in (1_000_000, 10_000_000):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"{scorer.observations:,} rows:",
                f"{time.perf_counter() - start:.2f} s, peak {peak:.0f} MiB",
            )


def main():
    growth([ss.Grid(spec) for spec in grid_specs(100)])  # first, while the peak is its own
    table = columns(1_000_000)
    rows = [
        dict(zip(table, row, strict=True))
        for row in np.array([*table.values()]).T[:200_000].tolist()
    ]
    for count in (10, 100):
        specs = grid_specs(count)
        grids = [ss.Grid(spec) for spec in specs]
        functions = [lambda o, k=k % 20 + 2, f="abc"[k % 3]: int(o[f] * k) for k in range(count)]
        contests = {
            "functions": (functions, {"update": partial(update, functions, rows)}),
            "Grids": (
                [by_hand(spec) for spec in specs],
                {
                    "update": partial(update, grids, rows),
                    "update_many": partial(update_many, grids, table),
                },
            ),
        }
        for kind, (peer, ours) in contests.items():
            costs = best_of(
                {"Var": partial(dictionaries, peer, rows[:50_000]), **ours},
                rounds=9 if count == 10 else 3,
            )
            for name in ours:
                ratio = costs["Var"] / costs[name]
                print(
                    f"{count} {kind}, {name}:",
                    f"{costs[name]:.2f} us, Var {costs['Var']:.2f} us, {ratio:.1f}x",
                )


if __name__ == "__main__":
    main()
