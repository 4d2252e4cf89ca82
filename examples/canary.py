"""A canary release. A success is known in a tick, but a failure only when it times out."""

import heapq
import random

import streamsel as ss

FAILURE_RATES = {"v1": 0.10, "v2-rc1": 0.16, "v2-rc2": 0.10, "v2-rc3": 0.04}  # simulated
rng = random.Random(1)

selector = ss.Selector(["v2-rc1", "v2-rc2", "v2-rc3"], champion="v1", budget=20_000, seed=1)
in_flight, now = [], 0
while not selector.done:
    now += 1
    # A request arrives. Without a ticket it would simply go to the champion.
    if trial := selector.ask():
        failed = rng.random() < FAILURE_RATES[trial.candidate]
        heapq.heappush(in_flight, (now + (50 if failed else 1), trial.id, failed))
    while in_flight and in_flight[0][0] <= now:
        _, ticket, failed = heapq.heappop(in_flight)
        for event in selector.tell(ticket, loss=failed):
            if isinstance(event, ss.Promoted):
                print(f"deploy {event.candidate}, after a duel of {event.evidence.trials} pairs")
            elif isinstance(event, ss.Rejected):
                print(f"roll back {event.candidate} ({event.reason})")

print(selector.result())
