"""This checkout beside the last release: regret, speed, pauses, and the release's own manual.

Each side runs the same job in a process of its own, with its own source first on the path.
"""

import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

RELEASE = "356f9f1"
ROOT = Path(__file__).parents[1]


@contextlib.contextmanager
def released():
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


def run_job(checkout, job, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / "release_jobs.py", job, json.dumps(arguments)]
    # Idle threads of numpy's would count as CPU time.
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, cwd=checkout, env=environment))


def side_by_side(job, *arguments, rounds=1, best=min):
    """The release's figures and ours, by name. The two take turns."""
    with released() as old:
        runs = [[run_job(side, job, *arguments) for side in (old, ROOT)] for _ in range(rounds)]
    names = runs[0][0]
    return {name: [best(run[side][name] for run in runs) for side in (0, 1)] for name in names}


def show(figures, unit):
    for name, (old, new) in figures.items():
        print(f"{name:48} {old:12,.2f} {new:12,.2f} {unit:9} ratio {new / old:.3f}", flush=True)


@click.group(chain=True)
def main():
    """Each line gives the release's figure, then ours."""


@main.command()
@click.option("--runs", default=300, help="At a budget of 1,000; a fifth of that at 10,000.")
def regret(runs):
    logs = []
    for name, ((old, error), (new, _)) in side_by_side("regret", runs).items():
        logs.append(math.log(new / old))
        print(f"{name:48} {old:.5f} ± {error:.5f} {new:.5f}")
    print(f"geometric mean of the ratios: {math.exp(sum(logs) / len(logs)):.3f}")


@main.command()
def speed():
    show(side_by_side("speed", rounds=5), "µs of CPU")


@main.command()
def scorer():
    show(side_by_side("scorer", rounds=3), "µs of CPU")


@main.command()
@click.option("--rounds", default=3, help="Each takes some minutes.")
def rates(rounds):
    for protocol in ("5", "3.1.1"):
        show(side_by_side("rates", protocol, rounds=rounds, best=max), "a second")


@main.command()
@click.option("--trajectories", default=1_000_000)
@click.option("--seconds", default=80)
def pauses(trajectories, seconds):
    show(side_by_side("pauses", trajectories, seconds), "")


@main.command()
def manual():
    """Runs the release's code blocks and examples, unchanged, on this source."""
    with released() as old:
        checks = old / "tests" / "test_docs.py"
        as_released = checks.read_text()
        for name in ("streamsel", "tests"):  # the tests' helpers know the source's insides
            shutil.rmtree(old / name)
            shutil.copytree(ROOT / name, old / name)
        checks.write_text(as_released)
        tests = ["tests/test_docs.py", "-q", "-k", "test_page or test_example"]
        subprocess.run([sys.executable, "-m", "pytest", *tests], cwd=old, check=True)


if __name__ == "__main__":
    main()
