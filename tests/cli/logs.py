"""Small logs, and a way to run the commands on them."""

import json
import random

from click.testing import CliRunner

from streamsel.cli import main

RATES = {"café": 0.2, "brief": 0.5, "long": 0.6}


def outcomes(count=900, rates=RATES, seed=0):
    rng = random.Random(seed)
    names = rng.choices(list(rates), k=count)
    return [(name, int(rng.random() < rates[name])) for name in names]


def as_csv(header, rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows])


def run(folder, command, content, *options):
    path = folder / "log"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return CliRunner().invoke(
        main, [command, str(path), *map(str, options)], catch_exceptions=False
    )


def answer(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
