"""The regret of each strategy and peer, on the reservoirs and on real rule searches."""

import functools
import math
import random
import statistics
from multiprocessing import Pool
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from river import datasets

import streamsel as ss
from benchmarks import peers
from streamsel.cli.commands.reservoirs import RESERVOIRS, tabulate
from streamsel.cli.commands.rules import random_rules
from tests.simulation import run_delayed

OURS = {
    "Race": ss.Race(),
    "Race, 32 out": ss.Race(),
    "Race(2)": ss.Race(max_candidates=2),
    "Race(1000)": ss.Race(max_candidates=1000),
    "FindExpert": ss.FindExpert(),
    "SeqFindExpert": ss.SeqFindExpert(),
}
PEERS = {
    "Halving": peers.halving,
    "Thompson": peers.thompson,
    "UCB": peers.ucb,
    "Hyperband": peers.hyperband,
}
# The share of the runs that the slow ones get.
SHARES = {"Thompson": 0.02, "UCB": 0.02, "Hyperband": 0.02, "FindExpert": 0.2, "SeqFindExpert": 0.2}
SHARES |= {"Race(2)": 0.2, "Race, 32 out": 0.5, "Halving": 3}
REAL = ("Phishing", "ImageSegments")


@functools.cache
def load(task):
    if task in REAL:
        return list(getattr(datasets, task)())
    if task in RESERVOIRS:
        return tabulate(task)
    _, votes, unfunny = np.loadtxt(task, delimiter=",", skiprows=1, unpack=True)
    return sorted((unfunny / votes).tolist())


def one_run(method, task, budget, supply, seed):
    """The regret (for rules, the error rate); for ours, the interval's coverage and width too."""
    rng = random.Random(f"{seed} trials")
    source = random.Random(f"{seed} {Path(task).stem}")
    data = load(task)
    if task in REAL:
        stream, floor = random_rules(data, source), 0
    else:
        stream, floor = iter(lambda: source.choice(data), None), data[0]

    def truth(candidate):
        return candidate.error_rate(data) if task in REAL else candidate

    def fails(candidate, case=None):
        if task not in REAL:
            return rng.random() < candidate
        return candidate.fails(rng.choice(data) if case is None else data[case % len(data)])

    if supply:
        stream = [next(stream) for _ in range(supply)]
        floor = min(map(truth, stream))
    if method in PEERS:
        seeded = {} if method == "Halving" else {"seed": seed}
        pick = PEERS[method](iter(stream).__next__, fails, budget, supply or math.inf, **seeded)
        return truth(pick) - floor, math.nan, math.nan
    selector = ss.Selector(stream, budget=budget, strategy=OURS[method], seed=seed)
    run_delayed(selector, lambda t: fails(t.candidate, t.case), out=32 if "32" in method else 1)
    actual, (low, high) = truth(selector.champion), selector.result().interval
    return actual - floor, low <= actual <= high, high - low


def plot(results, path):
    cells = [cell for cell in results if "Halving" in results[cell]]
    figure = Figure(figsize=(8, 0.3 * len(cells) + 1.5), layout="constrained")
    axes = figure.subplots()
    for method, marker in zip(results[cells[0]], "osD^v<>xPh", strict=False):
        if method != "Halving":
            ratios, errors = np.array(
                [np.divide(results[c][method], results[c]["Halving"][0]) for c in cells]
            ).T
            axes.errorbar(
                ratios, range(len(cells)), xerr=errors, fmt=marker, label=method, ms=5, lw=0.8
            )
    axes.axvline(1, color="black", lw=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(cells)), [f"{name}, {budget:,}" for budget, name in cells])
    axes.set(
        xlabel="Regret / successive halving's (lower is better)", ylim=(len(cells) - 0.5, -0.5)
    )
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


@click.command()
@click.option("--method", "methods", multiple=True, type=click.Choice([*OURS, *PEERS]))
@click.option("--budget", "budgets", multiple=True, default=(1000, 10_000))
@click.option("--task", "tasks", multiple=True, default=(*RESERVOIRS, *REAL))
@click.option(
    "--captions", type=click.Path(exists=True, path_type=Path), help="A folder of captions-*.csv."
)
@click.option("--runs", default=2000, help="At a budget of 1,000; fewer at larger ones.")
@click.option("--supply", default=0, help="A fixed number of candidates, not an endless supply.")
@click.option("--seed", default=1_000_000)
@click.option("--plot", "picture", type=click.Path())
def main(methods, budgets, tasks, captions, runs, supply, seed, picture):
    methods = methods or [
        "Halving",
        "Race",
        "FindExpert",
        "SeqFindExpert",
        "Thompson",
        "UCB",
        "Hyperband",
    ]
    tasks = [*tasks, *map(str, sorted(captions.glob("captions-*.csv")) if captions else [])]
    results = {}
    with Pool(2) as pool:
        for budget in budgets:
            for task in tasks:
                if task == "needle" and budget > 1000 and not supply:
                    continue  # solved too often to measure
                name = Path(task).stem
                cell = results[budget, name] = {}
                for method in methods:
                    count = max(round(runs * SHARES.get(method, 1) * (1000 / budget) ** 0.6), 8)
                    job = functools.partial(one_run, method, task, budget, supply)
                    regrets, covered, widths = zip(
                        *pool.map(job, range(seed, seed + count)), strict=True
                    )
                    cell[method] = mean, error = (
                        np.mean(regrets),
                        np.std(regrets) / (count - 1) ** 0.5,
                    )
                    line = (
                        f"{budget:7} {name:14} {method:14} {mean:.5f} ± {error:.5f} ({count} runs)"
                    )
                    if cell.get("Halving", [0])[0]:
                        line += f"  {mean / cell['Halving'][0]:5.2f} x Halving"
                    if method in OURS:
                        line += f"  covers {np.mean(covered):.1%}, width {np.mean(widths):.4f}"
                    print(line, flush=True)
    cells = [
        cell
        for (_, name), cell in results.items()
        if name not in REAL and cell.get("Halving", [0])[0]
    ]
    for method in methods if cells else []:
        ratios = [max(cell[method][0] / cell["Halving"][0], 1e-9) for cell in cells]
        mean = statistics.geometric_mean(ratios)
        print(
            f"{method}: geometric mean {mean:.3f}, worst {max(ratios):.2f}, over {len(cells)} cells"
        )
    if picture:
        plot(results, picture)


if __name__ == "__main__":
    main()
