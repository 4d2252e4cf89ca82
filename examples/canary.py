"""A canary release. A success is known in a tick, but a failure only when it times out."""

import heapq
import random

import streamsel as ss

FAILURE_RATES = {"v1": 0.10, "v2-rc1": 0.20, "v2-rc2": 0.04}  # simulated
rng = random.Random(1)

rollout = ss.Rollout("v1", ["v2-rc1", "v2-rc2"], share=0.1)
in_flight = []
for now in range(20_000):
    visit = rollout.route(f"client-{rng.randrange(5000)}")
    failed = rng.random() < FAILURE_RATES[visit.candidate]
    heapq.heappush(in_flight, (now + (50 if failed else 1), visit.id, failed))
    while in_flight and in_flight[0][0] <= now:
        _, number, failed = heapq.heappop(in_flight)
        for event in rollout.tell(number, loss=failed):
            if isinstance(event, ss.Promoted):
                print(f"deploy {event.candidate}, after {event.evidence.trials} of its requests")
            elif isinstance(event, ss.Rejected):
                print(f"stop {event.candidate} ({event.reason})")

print(rollout.split)
