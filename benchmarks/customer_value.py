"""Customer values against what was spent later: on CDNOW beside BG/NBD, and on made-up logs."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
from lifetimes import BetaGeoFitter, GammaGammaFitter, utils

import streamsel as ss
from benchmarks import cdnow

LAST_DAY = 19970930
DAYS_AHEAD = 273


def by_command(folder, seed):
    header, *lines = cdnow.path().read_bytes().splitlines(keepends=True)
    log, values = folder / "CDNOW_master.txt", folder / "values.csv"
    log.write_bytes(header + b"".join(x for x in lines if int(x.split()[1]) <= LAST_DAY))
    options = "--reward dollar_value --trajectory customer_id --time date --period month"
    command = ["score", log, *options.split(), "--horizon", "9", "--values", values, "--json"]
    output = subprocess.check_output(
        [sys.executable, "-m", "streamsel", *command, f"--seed={seed}"]
    )
    states = len(json.loads(output)["model"]["states"])
    return f"streamsel, seed {seed}, {states} states", pd.read_csv(values, index_col=0).value


def by_bg_nbd(known):
    known = known.assign(date=pd.to_datetime(known.date.astype(str)))
    table = utils.summary_data_from_transaction_data(known, "customer_id", "date", "dollar_value")
    timing = table.frequency, table.recency, table["T"]
    visits = BetaGeoFitter().fit(*timing).predict(DAYS_AHEAD, *timing)
    repeating = table[(table.frequency > 0) & (table.monetary_value > 0)]
    sizes = GammaGammaFitter().fit(repeating.frequency, repeating.monetary_value)
    size = sizes.conditional_expected_average_profit(table.frequency, table.monetary_value)
    return "BG/NBD with Gamma-Gamma", visits * size


def predicted_over_spent(rng, months, lapsing, customers=8000):
    """Over the next year, for customers who arrive steadily and each buy at a rate of their own."""
    ages = np.arange(months + 12) - rng.integers(months, size=(customers, 1))
    lives = rng.geometric(lapsing, (customers, 1)) if lapsing else np.inf
    rates = rng.gamma(2, 0.35, (customers, 1)) * ((ages > 0) & (ages < lives))
    counts = rng.poisson(rates) + (ages == 0)
    who, month = (np.repeat(places, counts[counts > 0]) for places in np.nonzero(counts))
    firsts = np.datetime64("2020-01") + month.astype("m8[M]")
    days = firsts + rng.integers(28, size=len(who)).astype("m8[D]")
    log = pd.DataFrame({"who": who, "day": days, "paid": rng.lognormal(3, 0.5, len(who))})
    columns = {"trajectory": "who", "time": "day", "amount": "paid"}
    table = ss.periods(log[month < months], **columns)
    features = ["recency", "frequency", "money", "fading_spend"]
    tree = ss.discover(table, "paid", features, trajectory="who")
    scorer = ss.MRPScorer({"tree": tree})
    scorer.update_many(table, "paid", "who")
    model = scorer.model()
    values = dict(zip(model.states, model.values(1, horizon=12), strict=True))
    now = ss.periods(log[month < months], **columns, upcoming=True).to_dict("records")
    return sum(values[tree(row)] for row in now) / log.paid[month >= months].sum()


@click.command()
@click.option("--seeds", default=5, help="Each draws other customers to judge the mappings.")
def main(seeds):
    log = pd.read_csv(cdnow.path(), sep=r"\s+")
    known = log[log.date <= LAST_DAY]
    spent = log[log.date > LAST_DAY].groupby("customer_id").dollar_value.sum()
    spent = spent.reindex(known.customer_id.unique(), fill_value=0)
    print(f"{len(spent):,} customers spent a mean of {spent.mean():.2f}")
    with tempfile.TemporaryDirectory() as folder:
        runs = [by_command(Path(folder), seed) for seed in range(seeds)]
    for name, values in [*runs, by_bg_nbd(known)]:
        errors = (values - spent).to_numpy()
        without_largest = np.sort(errors**2)[:-10]
        print(
            f"{name}: mean {values.mean():.2f}, RMSE {np.sqrt(np.mean(errors**2)):.1f}",
            f"({np.sqrt(without_largest.mean()):.1f} without the ten largest errors)",
        )
    rng = np.random.default_rng(1000)
    for months in (9, 24):
        found = [
            f"{p:.0%}: {predicted_over_spent(rng, months, p):.2f}" for p in (0, 0.05, 0.15, 0.3)
        ]
        print(f"made-up, {months} months, by the share that lapses each month:", *found)


if __name__ == "__main__":
    main()
