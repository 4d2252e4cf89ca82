"""Features from a trajectory's own past, and the table of periods."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamsel as ss
from benchmarks import cdnow

PAST = {"before": "previous(kind)", "sum": "fading(reward, 2)", "x before": "previous(x)"}
PURCHASES = {"trajectory": "who", "time": "day", "amount": "paid"}


def grids(names):
    return {"all": ss.Grid(dict(zip(names, ["each", [1, 2], [0.5]], strict=True)))}


def test_past_features_are_those_of_pandas_however_the_rows_come():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"who": rng.integers(30, size=900), "x": rng.random(900)})
    frame = frame.assign(kind=rng.choice(["a", "b"], 900), r=rng.random(900))
    by_who = frame.groupby("who")
    sums = by_who.r.transform(lambda r: np.convolve([0, *r], 0.5 ** (np.arange(99) / 2))[: len(r)])
    expected = ss.MRPScorer(grids(PAST))
    made = {"before": by_who.kind.shift(), "sum": sums, "x before": by_who.x.shift()}
    expected.update_many(frame.assign(**made), "r", "who")
    mappings = grids(PAST.values())
    single = ss.MRPScorer(mappings)
    for number, row in enumerate(frame.to_dict("records")):
        if number % 200 == 0:
            single = ss.MRPScorer.restore(single.snapshot(), mappings)
            assert single.past(row["who"])[PAST["sum"]] == pytest.approx(sums[number])
        single.update(row, row["r"], row["who"])
    shards = [ss.MRPScorer(mappings) for _ in "ab"]
    for side, shard in enumerate(shards):
        shard.update_many(frame[:500].query(f"who % 2 == {side}"), "r", "who")
    merged = sum(shards)
    merged.update_many(frame[500:], "r", "who")
    for scorer in (single, merged):
        assert scorer.model().states == expected.model().states
        assert scorer.model().means == pytest.approx(expected.model().means)


def test_a_refused_step_fades_the_sum_and_an_ending_clears_it():
    scorer = ss.MRPScorer(grids(PAST.values()))
    scorer.update({"kind": "a", "x": 1}, 8, "c")
    for _ in range(2):
        with pytest.raises(ValueError, match="'x' must be a number"):
            scorer.update({"x": "?"}, 1, "c")
    nothing = dict.fromkeys(PAST.values())
    assert scorer.past("c") == nothing | {PAST["sum"]: pytest.approx(4)}
    scorer.end("c")
    scorer.update({}, 0, "d")
    assert scorer.past("c") == scorer.past("d") == nothing | {PAST["sum"]: 0}


def test_discovery_takes_them_too():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"who": rng.integers(50, size=2000), "x": rng.integers(4, size=2000)})
    frame["r"] = rng.normal(frame.groupby("who").x.shift() >= 2, 0.2)
    found = ss.best_bins(frame, "r", "previous(x)", trajectory="who")
    assert found == ss.Grid({"previous(x)": [2]})
    with pytest.raises(ValueError, match="half-life"):
        ss.MRPScorer({"bad": ss.Grid({"fading(x)": [1]})})


@pytest.fixture(scope="module")
def purchases():
    log = pd.read_csv(cdnow.path(), sep=r"\s+")
    return log.set_axis(["who", "day", "cds", "paid"], axis=1)


def test_periods_make_the_talks_table(purchases):
    table = ss.periods(purchases.sample(frac=1, random_state=0), **PURCHASES)
    table = table.sort_values(["who", "period"])
    names = {"who": "customer", "recency": "R", "frequency": "F", "money": "M", "paid": "spend"}
    for ours, theirs in names.items():
        assert (table[ours].to_numpy() == cdnow.load()[theirs]).all()


def test_customer_values_foretell_the_next_nine_months(purchases):
    known = purchases[purchases.day < 19971001]
    table = ss.periods(known, **PURCHASES)
    tree = ss.discover(table, "paid", trajectory="who")
    scorer = ss.MRPScorer({"tree": tree})
    scorer.update_many(table, "paid", "who")
    model = scorer.model()
    values = dict(zip(model.states, model.values(1, horizon=9), strict=True))
    now = ss.periods(known, **PURCHASES, upcoming=True)
    predicted = np.array([values[tree(row)] for row in now.to_dict("records")])
    later = purchases.drop(known.index).groupby("who").paid.sum().reindex(now.who, fill_value=0)
    assert predicted.mean() == pytest.approx(32.96, rel=0.15)
    assert np.sqrt(np.mean((predicted - later.to_numpy()) ** 2)) <= 101


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame])
def test_periods_by_hand(kind):
    days = ["2024-01-07", "2024-01-08", "2024-01-10", "2024-01-28"]  # the first is a Sunday
    log = kind({"who": ["a", "a", "b", "a"], "day": days, "paid": [8.0, 2.0, 3.0, -1.0]})
    table = ss.periods(log, **PURCHASES, period="week", half_life=1)
    assert type(table) is kind
    assert str(table["period"][0]).startswith("2024-01-08")
    assert list(
        zip(*(table[n] for n in ("who", "recency", "fading_spend", "paid")), strict=True)
    ) == [
        ("a", 1, 8, 2),
        ("a", 1, 6, 0),
        ("b", 1, 3, 0),
        ("a", 2, 3, -1),
        ("b", 2, 1.5, 0),
    ]


def test_a_period_that_the_log_stops_in_is_left_out():
    days = pd.date_range("2024-01-01", "2024-03-10", tz="Asia/Tokyo")
    log = pd.DataFrame({"who": 1, "day": days.delete(range(5, 20)), "paid": 1})
    table = ss.periods(log, **PURCHASES)
    assert ss.periods(log, **PURCHASES, upcoming=True).frequency.tolist() == [55]
    assert (table.paid.tolist(), table.frequency.tolist()) == ([29], [16])


@pytest.mark.parametrize("months", [6, 24])
def test_customers_who_buy_at_a_steady_rate_are_not_overvalued(months):
    rng = np.random.default_rng(0)
    rates = rng.gamma(2, 2, 1000)
    who = np.repeat(np.arange(1000), rng.poisson(rates * months))
    month = np.datetime64("2020-01") + rng.integers(months, size=len(who)).astype("m8[M]")
    log = {"who": who, "day": month.astype("M8[D]"), "paid": np.full(len(who), 10)}
    columns = {"trajectory": "who", "time": "day", "amount": "paid"}
    table = ss.periods(log, **columns)
    features = ["recency", "frequency", "money", "fading_spend"]
    tree = ss.discover(table, "paid", features, trajectory="who")
    scorer = ss.MRPScorer({"tree": tree})
    scorer.update_many(table, "paid", "who")
    values = scorer.model().values(1, horizon=12)
    now = ss.periods(log, **columns, upcoming=True)
    rows = (dict(zip(now, row, strict=True)) for row in zip(*now.values(), strict=True))
    assert np.mean([values[tree(row)] for row in rows]) == pytest.approx(
        120 * rates.mean(), rel=0.08
    )
