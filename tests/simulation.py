"""Ways to drive a selector, shared by tests and benchmarks."""

import heapq

import streamsel as ss


def of_kind(kind, events):
    return [event for event in events if isinstance(event, kind)]


def run_delayed(selector, outcome, out=32, failure_time=10, until=()):
    """Keep `out` trials running, where a success takes one tick. An outcome of None is lost.

    Returns the events, and stops early after one of the kinds in `until`.
    """
    running, events, now = [], [], 0
    while not selector.done:
        while len(running) < out and (trial := selector.ask()):
            loss = outcome(trial)
            heapq.heappush(running, (now + (1 if loss == 0 else failure_time), trial.id, loss))
        now, number, loss = heapq.heappop(running)
        new = selector.expire(number) if loss is None else selector.tell(number, loss=loss)
        events += new
        if new and of_kind(until, new):
            break
    return events


def coin(rng):
    """The loss function for candidates that are their own error rates."""
    return lambda trial: rng.random() < trial.candidate


def promotions(events):
    return of_kind(ss.Promoted, events)
