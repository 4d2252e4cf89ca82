"""The one suite that every strategy runs through."""

import itertools
import json
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import streamsel as ss
from tests.simulation import of_kind

losses = st.sampled_from([0, 1, 0.25, True, None])
picks = st.integers(0, 1000)


class Twins(RuleBasedStateMachine):
    """Gives the same calls to a selector and to a twin that is restored from snapshots."""

    def __init__(self, strategy):
        super().__init__()
        self.strategy = strategy

    @initialize(
        budget=st.sampled_from([1, 7, 60, 400, 3000]),
        size=st.sampled_from([1, 3, None]),
        champion=st.sampled_from([None, "c-1"]),
        cases=st.sampled_from([None, 1, 40]),
        max_pending=st.sampled_from([1, 5, 1000]),
    )
    def begin(self, size, **settings):
        names = [f"c{i}" for i in range(size or 0)]
        self.source = lambda: names or (f"c{i}" for i in itertools.count())
        self.original = ss.Selector(self.source(), strategy=self.strategy, seed=1, **settings)
        self.twin = ss.Selector.restore(self.original.snapshot(), self.source())
        self.settings = settings
        self.open, self.closed, self.out = [], [], set()
        self.told, self.met = Counter(), set()
        self.lost = self.added = self.observed = 0
        self.last_event = None

    def both(self, method, *arguments, **keywords):
        reply = getattr(self.original, method)(*arguments, **keywords)
        assert getattr(self.twin, method)(*arguments, **keywords) == reply
        return reply

    @rule(count=st.integers(1, 12))
    def ask(self, count):
        for _ in range(count):
            if trial := self.both("ask"):
                assert trial.id == len(self.open) + len(self.closed) + 1
                assert trial.candidate not in self.out
                if cases := self.settings["cases"]:
                    assert 0 <= trial.case < cases
                    assert (trial.candidate, trial.case) not in self.met
                self.met.add((trial.candidate, trial.case))
                self.open.append(trial)
            else:
                assert self.open or self.original.done or self.observed

    @precondition(lambda self: self.open)
    @rule(pick=picks, loss=losses)
    def answer(self, pick, loss):
        trial = self.open.pop(pick % len(self.open))
        self.closed.append(trial)
        self.told[trial.candidate] += 1
        self.lost += loss is None
        was_out = trial.candidate in self.out
        events = (
            self.both("expire", trial) if loss is None else self.both("tell", trial.id, loss=loss)
        )
        assert not was_out or ss.Ignored(trial.id, "late") in events
        if not self.observed:
            self.out.update(event.candidate for event in of_kind(ss.Rejected, events))

    @rule(count=st.integers(1, 300), good=st.integers(0, 3), lag=st.integers(1, 3))
    def work(self, count, good, lag):
        """Long stretches, to reach promotions."""
        for step in range(count):
            self.ask(lag)
            for _ in range(min(lag, len(self.open))):
                is_good = self.open[-1].candidate.endswith(str(good))
                self.answer(-1, (step % 10 == 0) == is_good)

    @precondition(lambda self: self.closed)
    @rule(pick=picks)
    def repeat(self, pick):
        trial = self.closed[pick % len(self.closed)]
        self.both("take_events")
        before = self.original.snapshot()
        assert self.both("tell", trial, loss=1) == [ss.Ignored(trial.id, "repeated")]
        assert self.original.snapshot() == before

    @precondition(lambda self: not self.settings["cases"])
    @rule(pick=picks, loss=st.sampled_from([0, 1]), count=st.integers(1, 30))
    def observe(self, pick, loss, count):
        standings = self.original.standings()
        candidate = standings[pick % len(standings)].candidate
        for _ in range(count):
            counted = not of_kind(ss.Ignored, self.both("observe", candidate, loss=loss))
            self.observed += counted
            self.told[candidate] += counted

    @rule()
    def add(self):
        self.added += 1
        self.both("add", f"added{self.added}")
        assert self.original.spent == self.settings["budget"] or not self.original.done

    @rule()
    def restore(self):
        text = json.dumps(self.twin.snapshot(), allow_nan=False, sort_keys=True)
        self.twin = ss.Selector.restore(json.loads(text), self.source())

    @invariant()
    def books_balance(self):
        result = self.both("result")
        assert result.trials == len(self.open) + len(self.closed) + self.observed
        assert result.trials <= self.settings["budget"]
        assert result.lost == self.lost
        assert self.original.pending == sorted(trial.id for trial in self.open)
        assert len(self.open) <= self.settings["max_pending"]
        assert result.interval[0] <= (result.loss or result.interval[0]) <= result.interval[1]
        for standing in self.both("standings"):
            assert standing.trials <= self.told[standing.candidate]
        assert self.twin.snapshot() == self.original.snapshot()


def test_state_machine(strategy):
    run_state_machine_as_test(
        lambda: Twins(strategy), settings=settings(max_examples=120, stateful_step_count=30)
    )
