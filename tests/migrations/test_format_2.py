import random
from dataclasses import asdict

import pytest

import streamsel as ss
from streamsel.selection.strategies.catalogue import STRATEGIES
from streamsel.service.server.store import read_status
from tests.migrations import samples
from tests.migrations.samples import RATES, SCORED, assert_keeps, assert_shows, shown, shown_rollout
from tests.service.offline import Offline
from tests.simulation import coin

SNAPSHOTS = samples.sample("snapshots.json.xz", 2)
IN_AN_OUTAGE = samples.sample("race-in-an-outage.json.xz", 2)  # with Race's second cache
SELECTORS = [*SNAPSHOTS["selectors"], IN_AN_OUTAGE]
any_rules = pytest.mark.parametrize("has_later_rules", [False, True])


def change_all_rules(monkeypatch):
    for strategy in STRATEGIES.values():
        monkeypatch.setattr(strategy, "cache_version", "later")


@any_rules
@pytest.mark.parametrize("saved", SELECTORS, ids=lambda saved: saved["name"])
def test_a_selector_opens_whole_and_goes_on(saved, has_later_rules, monkeypatch):
    if has_later_rules:
        change_all_rules(monkeypatch)
    selector = ss.Selector.restore(saved["snapshot"], RATES)
    found = shown(selector)
    for key in ("champion", "trials", "lost", "cost", "candidates_tried"):
        assert found["result"][key] == saved["result"][key]
    assert list(selector.pending) == saved["pending"]
    if not has_later_rules:
        assert trials_of(found) == trials_of(saved)
        assert found["result"]["loss"] == pytest.approx(saved["result"]["loss"], abs=0.02)
    for number in selector.pending:
        assert not any(isinstance(event, ss.Ignored) for event in selector.tell(number, loss=0))
    result = selector.run(loss=coin(random.Random(0)))
    assert result.trials > saved["result"]["trials"]
    assert result.champion <= 0.05 or "in drift" in saved["name"]  # whose outcomes were no coins


def trials_of(shown):
    return {standing["candidate"]: standing["trials"] for standing in shown["standings"]}


@pytest.mark.parametrize("saved", SNAPSHOTS["scorers"], ids=["remembers all", "with a half-life"])
def test_a_scorer_goes_on_as_the_release_did(saved):
    scorer = ss.MRPScorer.restore(saved["snapshot"], SCORED)
    for rows, expected in (([], saved["scores"]), (saved["next"], saved["then"])):
        scores = scorer.consume((row, row["spend"], row["customer"]) for row in rows)
        assert_keeps({name: asdict(score) for name, score in scores.items()}, expected)
    assert scorer.model("lately").values(0.9) == pytest.approx(saved["values"])


def test_a_rollout_routes_and_counts_as_the_release_did():
    saved = SNAPSHOTS["rollout"]
    now = saved["time"]
    rollout = ss.Rollout.restore(saved["snapshot"], clock=lambda: now)
    assert_shows(shown_rollout(rollout), {key: saved[key] for key in ("champion", "arms")})
    for now, number, candidate, converts in saved["next"]:
        visit = rollout.route(now % 2500)
        assert (visit.id, visit.candidate) == (number, candidate)
        rollout.tell(visit, metrics={"ms": now % 7})
        if converts:
            rollout.tell(visit, reward=1)
    assert_shows(shown_rollout(rollout), saved["then"])
    rollout.rollback()
    assert (saved["champion"], rollout.champion) == ("new", "live")


@any_rules
@pytest.mark.parametrize("name", ["stopped", "killed"])
def test_a_folder_opens_whole_and_goes_on(name, has_later_rules, tmp_path, monkeypatch):
    saved = samples.sample(f"{name}.json.xz", 2)
    folder = samples.folder(name, tmp_path, 2)
    if has_later_rules:
        change_all_rules(monkeypatch)
    else:
        assert_keeps(read_status(folder), saved["status"])
    daemon = Offline(saved["config"], folder)
    for selector, state in saved["status"]["selectors"].items():
        facts = {key: state[key] for key in ("champion", "spent", "lost", "pending", "promotions")}
        assert_shows(read_status(folder)["selectors"][selector], facts)
    for topic, payload, reply in saved["next"]:
        is_resent = isinstance(payload, dict) and payload.get("request") != 13
        if is_resent or topic.startswith(("shop", "checkout")):  # new trials have new ids
            sent = daemon.send(topic, payload)
            assert_shows(sent["tickets"] + sent["receipts"], [reply])
    for selector in ("guard", "race", "sift"):
        assert daemon.work(selector, 5, 4, random.Random(0))
    daemon.send("shop/review", b"")
    daemon.send("streamsel-devices/1/power", 40)  # its relay is remembered
    plugs = daemon.state("plugs")
    assert (plugs["observations"], plugs["trajectories"]) == (11, 5)
    then = read_status(daemon.stop())
    assert_keeps(then["scorers"]["shop"], saved["then"]["scorers"]["shop"])
    for event in saved["then"]["rollouts"]["checkout"]["history"]:
        del event["time"]
    assert_keeps(then["rollouts"]["checkout"], saved["then"]["rollouts"]["checkout"])
