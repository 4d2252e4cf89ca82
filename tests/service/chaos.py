"""Kills the daemon and the broker while clients work, then checks that nothing was lost."""

import asyncio
import random
import signal
from dataclasses import asdict

import pytest

import streamsel as ss
from streamsel.service import Broker, Publisher, work
from tests.service.rig import stop

GRIDS = {"x": {"x": [2, 5]}, "both": {"x": "each", "region": "each"}}
CONFIG = """
[scorers.shop]
reward = "spend"
trajectory = "customer"
lookahead = 2
mappings.x = { x = [2, 5] }
mappings.both = { x = "each", region = "each" }

[selectors.rules]
candidates = %s
budget = %d
strategy = "seq-find-expert"
alpha = 0.05
beta = 0.05
"""


def run_chaos(rig, observations, budget, daemon_kills, broker_kills, protocol="5"):
    rng = random.Random(0)
    rows = [
        {
            "x": x,
            "region": rng.choice("ns"),
            "customer": rng.randrange(50),
            "spend": rng.gauss(x, 1),
        }
        for x in rng.choices(range(8), k=observations)
    ]
    rates = [0.95, 0.6, 0.25, 0.0] + [0.5 + i / 1e5 for i in range(budget)]
    kills = ["daemon"] * daemon_kills + ["broker"] * broker_kills
    rng.shuffle(kills)
    rig.start_broker()
    rig.configure(CONFIG % (rates, budget), f'protocol = "{protocol}"')
    rig.start_daemon()
    broker, ran, killed = Broker(rig.url, protocol=protocol), [], []

    async def pace(share):
        """Keeps the clients busy until the last kill."""
        while share * (len(kills) + 1) > len(killed) + 1.5:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.002)

    async def evaluate(trial):
        ran.append(trial.id)
        await pace(len(ran) / budget)
        return trial.candidate

    async def publish():
        async with Publisher(broker, "shop") as publisher:
            for count, row in enumerate(rows):
                await publisher.send(row)
                if count % 10 == 0:
                    await pace(count / len(rows))

    async def kill():
        for victim in kills:
            before = len(ran)
            while len(ran) == before and len(ran) < budget * len(killed) / (len(kills) + 1):
                await asyncio.sleep(0.01)
            killed.append(victim)
            await asyncio.sleep(rng.uniform(0.01, 0.15))
            stop(getattr(rig, victim), signal.SIGKILL)
            await asyncio.to_thread(getattr(rig, f"start_{victim}"))

    async def main():
        workers = [work(broker, "rules", loss=evaluate, concurrency=3) for _ in range(3)]
        await asyncio.gather(publish(), kill(), *workers)

    asyncio.run(main())
    expected = ss.MRPScorer({name: ss.Grid(grid) for name, grid in GRIDS.items()}, lookahead=2)
    shop, rules = rig.state("shop"), rig.state("rules")
    for name, score in expected.consume((r, r["spend"], r["customer"]) for r in rows).items():
        assert shop["scores"][name] == pytest.approx(asdict(score), rel=1e-9)
    assert (shop["observations"], shop["missing"]) == (observations, 0)
    assert (rules["spent"], rules["lost"], len(ran), len(set(ran))) == (budget, 0, budget, budget)
    assert [event["candidate"] for event in rules["promotions"]] == [0.6, 0.25, 0.0]
    assert all(event["evidence"]["trials"] for event in rules["promotions"])
    return shop, rules
