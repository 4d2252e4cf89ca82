"""Leads on tables of customers and periods, and the reasons of those that are not clear."""

import numpy as np
import pytest

import streamsel as ss
from benchmarks import cdnow
from tests.mrp.processes import scored, slow

ONE = {"one": ss.Grid({})}
PLAN = ONE | {"plan": ss.Grid({"plan": "each"})}


def panel(seed, periods, effect=0.0, count=300):
    """Customers differ, and so do periods. Only the plan can matter, by `effect`."""
    rng = np.random.default_rng(seed)
    period = np.repeat(np.arange(periods), count)
    who = np.tile(np.arange(count), periods)
    plan = rng.integers(2, size=count)[who]
    level = rng.normal(0, 0.7, count)[who] + slow(rng, periods, 0.8)[period]
    columns = {"who": who, "plan": plan, "weather": slow(rng, periods, 0.9)[period]}
    return columns | {"reward": rng.normal(level + effect * plan)}


def test_a_lead_is_clear_though_periods_differ():
    leads = [scored(panel(seed, 12, effect=1.5), PLAN).lead() for seed in range(20)]
    assert sum(lead.clear for lead in leads) >= 18


@pytest.mark.parametrize("periods", [6, 12])
def test_no_lead_is_clear_where_no_feature_matters(periods):
    mappings = PLAN | {"weather": ss.Grid({"weather": [-1, 0, 1]})}
    assert sum(scored(panel(seed, periods), mappings).lead().clear for seed in range(40)) <= 1


def test_recency_and_money_are_clearly_ahead_on_cdnow_by_month():
    customer, date, _, dollars = np.loadtxt(cdnow.path(), skiprows=1, unpack=True)
    log = {"who": customer.astype(int), "day": date.astype(int), "reward": dollars}
    table = ss.periods(log, trajectory="who", time="day", amount="reward")
    lead = scored(table, ONE | {"RM": ss.Grid({"recency": cdnow.R5, "money": cdnow.M7})}).lead()
    assert (lead.best, lead.clear, lead.reason) == ("RM", True, None)


def test_a_gap_that_only_some_periods_show_is_put_down_to_them():
    columns = panel(0, 12)
    columns["reward"][:2400] += 4 * columns["plan"][:2400]
    lead = scored(columns, PLAN).lead()
    assert (lead.best, lead.clear) == ("plan", False)
    assert "across trajectories" in lead.reason
    assert str(lead).endswith(f"): {lead.reason}")


def plans(rows, effect):
    rng = np.random.default_rng(0)
    plan = rng.integers(2, size=rows)
    return {"plan": plan, "reward": rng.normal(effect * plan)}


@pytest.mark.parametrize(
    ("columns", "mappings", "settings", "words"),
    [
        (plans(20, 5), PLAN, {}, "fewer than 30"),
        (plans(500, 1), ONE, {}, "no other mapping"),
        (plans(500, 1), ONE | {"same": ss.Grid({})}, {}, "fit alike"),
        (plans(500, 0.4), PLAN, {}, "chance"),
        (plans(500, 1), PLAN, {"penalty": lambda t: t}, "does not predict better"),
    ],
)
def test_an_undecided_lead_says_why(columns, mappings, settings, words):
    lead = scored(columns, mappings, **settings).lead()
    assert not lead.clear
    assert words in lead.reason


def test_a_lead_that_one_of_few_trajectories_lacks_says_so():
    columns = plans(9000, 0) | {"who": np.arange(9000) % 3}
    columns["reward"] += 3 * columns["plan"] * (columns["who"] > 0)
    assert "few trajectories" in scored(columns, PLAN).lead().reason


@pytest.mark.parametrize(("rows", "effect", "words"), [(64, -2, "latest"), (700, 1.05, "faded")])
def test_a_withdrawn_lead_says_why(rows, effect, words):
    scorer = scored(plans(15_360, 2), PLAN)
    plan = np.arange(rows) % 2
    scorer.update_many({"plan": plan}, 1 + effect * (plan - 0.5))
    assert words in scorer.lead().reason
