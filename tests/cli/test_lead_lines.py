"""What `score` and `status` say of a scorer's lead."""

import numpy as np

import streamsel as ss
from streamsel.cli.output import views
from streamsel.mrp.summary import summarize
from tests.mrp.processes import scored


def summary(**settings):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=2000)
    mappings = {"one": ss.Grid({}), "x": ss.Grid({"x": "each"})}
    return summarize(scored({"x": x, "reward": rng.normal(x)}, mappings, **settings))


def test_a_clear_lead_says_what_the_gap_is():
    lines = views.scorer("", summary()).lines
    assert lines[1] == "Clearly ahead of one."
    assert lines[2].startswith("The gap favours x: its mse on held-out rows is lower by 0.2")


def test_a_negative_gap_is_said_to_favour_the_rival():
    lines = views.scorer("", summary(penalty=lambda t: t)).lines
    assert lines[0] == "Best mapping: one"
    assert lines[1] == "Undecided against x: the best mapping does not predict better."
    assert lines[2].startswith("The gap favours x: its mse on held-out rows is lower by 0.2")
    assert "price of states" in lines[3]


def test_a_status_stored_without_a_reason_is_shown():
    state = summary(penalty=lambda t: t)
    del state["lead"]["reason"]
    assert views.scorer("", state).lines[1] == "Undecided against x."
