"""Replays a selector's messages. They name no candidates, so the strategy must choose again."""

import itertools
import json
from collections.abc import Hashable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct

from streamsel import snapshots
from streamsel.checks import brief
from streamsel.migrations.format1 import messages
from streamsel.migrations.format1.messages import Message, Record, Replay, encode, segment
from streamsel.migrations.format1.rules import STRATEGIES
from streamsel.selection import facts, recovery, snapshot
from streamsel.selection.events import Event, Ignored, Promoted, Rejected
from streamsel.selection.selector import Selector
from streamsel.selection.source import Source
from streamsel.selection.strategies.base import Strategy
from streamsel.snapshots import Json

_SETTINGS = ("alpha", "beta", "epsilon", "margin", "tolerance", "max_candidates")


class Ask(Struct, forbid_unknown_fields=True):
    worker: str
    n: Annotated[int, Meta(ge=1, le=1000)] = 1
    request: Annotated[str, Meta(max_length=128)] | int | None = None


class Told(Struct):
    trial: str | None = None
    candidate: Any = UNSET
    loss: Any = None
    reward: Any = None
    lost: bool = False


class SelectorReplay(Replay):
    topics = ("ask", "outcomes", "candidates")

    def __init__(self, config: Json, saved: Json) -> None:
        super().__init__(config, saved)
        self._promoted: list[Any] = []
        self.token: int = saved["token"]
        self.source: list[Any] = saved["source"]
        self.expired = dict.fromkeys(saved["expired"], True)
        self.requests = {key: answer for key, *answer in saved["requests"]}
        self._request_bytes = sum(len(trials) for _, trials in self.requests.values())
        self.selector: Selector[Any] | None = None
        if saved["selector"]:
            self.selector = self._restored(snapshots.unseal("selector", saved["selector"]))
        self._places = {_name(candidate): place for place, candidate in enumerate(self.source)}
        self._indexes: dict[Hashable, int] = {}
        self._named = 0

    def _strategy(self) -> Strategy:
        config = self.config
        settings = {key: config[key] for key in _SETTINGS if config[key] is not None}
        return STRATEGIES[config["strategy"]](**settings)

    def _restored(self, saved: Json) -> Selector[Any]:
        strategy = self._strategy()
        saved["strategy"] = {"name": type(strategy).__qualname__, "settings": strategy.settings()}
        scheduler = snapshot.load(saved, Source(self.source), (), strategy)
        return Selector.around(scheduler, saved["max_pending"])

    def end_step(self) -> list[Any]:
        """Gives the candidates that the step promoted."""
        promoted = self._promoted
        self._promoted = []
        self._replies.clear()
        return promoted

    def take(self, topic: str, item: Json) -> None:
        if topic == "outcomes":
            self._count(msgspec.convert(item, Told))
        elif topic == "ask":
            ask = msgspec.convert(item, Ask)
            self.answer(ask, encode([messages.check_name("worker", ask.worker), ask.request]))
        else:
            self._enter(item.get("candidate"))
        self._report()

    def act(self, action: Message) -> None:
        for number in json.loads(action.payload):
            self.expired[number] = True
            if len(self.expired) > 1000:
                del self.expired[next(iter(self.expired))]
            self.tell(number, Told(lost=True))
        self._report()

    def answer(self, ask: Ask, key: str) -> None:
        if sum(map(len, self._replies)) > 2**24:
            raise ValueError("too many trials are being sent at once: ask again")
        selector = self.selector
        numbers, trials = self.requests.get(key) or self._issue(ask.n)
        if numbers and ask.request is not None and key not in self.requests:
            self._keep(key, numbers, trials)
        ended = selector is None or selector.done
        done = ended and selector is not None and selector.spent == selector.budget
        rest = encode({"done": done, "waiting": ended and not done, "request": ask.request})
        self._replies.append(f'{{"trials":{trials},{rest[1:]}')

    def _issue(self, count: int) -> tuple[list[int], str]:
        texts = {}
        room = 2**20 - 2**17
        for trial in itertools.islice(
            iter(self.selector.ask, None) if self.selector else (), count
        ):
            ticket = f"{self.token:x}-{trial.id}"
            shown = {"trial": ticket, "candidate": trial.candidate, "case": trial.case}
            texts[trial.id] = encode(shown)
            if (room := room - len(texts[trial.id])) < 0:
                break
        return list(texts), f"[{','.join(texts.values())}]"

    def _keep(self, key: str, numbers: list[int], trials: str) -> None:
        assert self.selector
        self.requests[key] = [numbers, trials]
        self._request_bytes += len(trials)
        for _ in range(2):
            if len(self.requests) > 2000 or self._request_bytes > 2**22:
                numbers, trials = self.requests.pop(oldest := next(iter(self.requests)))
                if self.selector.scheduler.state.open.keys().isdisjoint(numbers):
                    self._request_bytes -= len(trials)
                else:
                    self.requests[oldest] = [numbers, trials]

    def _count(self, told: Told) -> None:
        if self.selector is None:
            raise ValueError("there are no candidates yet")
        if told.trial is not None:
            digits = told.trial.removeprefix(f"{self.token:x}-")
            if digits == told.trial or not digits.isdecimal():
                raise ValueError(f"unknown trial {brief(told.trial)}: no such id was issued")
            if int(digits) in self.expired:
                self._outcome(told)
                del self.expired[int(digits)]
                self.counts["late"] += 1
            else:
                self.tell(int(digits), told)
        elif told.candidate is UNSET:
            raise ValueError("an outcome needs a trial or a candidate")
        else:
            self._observe(told)

    def _outcome(self, told: Told) -> Any:
        assert self.selector
        if told.lost:
            return None
        return self.selector.scheduler.state.scale.read(told.loss, told.reward)

    def tell(self, number: int, told: Told) -> None:
        assert self.selector
        self.selector.scheduler.tell(number, self._outcome(told), told.loss is None)
        self.selector.scheduler.settle()

    def _observe(self, told: Told) -> None:
        assert self.selector
        scheduler = self.selector.scheduler
        outcome = scheduler.state.scale.read(told.loss, told.reward)
        index = self.find(told.candidate)
        if index is None and _name(told.candidate) not in self._places:
            scheduler.candidates.stranger(told.candidate)
            raise ValueError("that candidate is not in the running")
        has_budget = scheduler.state.spent < scheduler.state.limit
        if not (
            index is not None
            and has_budget
            and self.offer(facts.Observed(index, outcome, told.loss is None))
        ):
            self.counts["late"] += 1

    def offer(self, fact: facts.Observed) -> bool:
        assert self.selector
        if counted := self.selector.scheduler.offer(fact):
            self.selector.scheduler.settle()
        return counted

    def find(self, candidate: object) -> int | None:
        """It pooled 1, 1.0 and true, and told {"t": 1} from {"t": 1.0}."""
        assert self.selector
        scheduler = self.selector.scheduler
        held = scheduler.candidates.held
        name = _name(candidate)
        while True:
            for index in range(self._named, scheduler.state.entered):
                if index in held and self._indexes.get(_name(held[index])) not in held:
                    self._indexes[_name(held[index])] = index
            self._named = scheduler.state.entered
            if self._indexes.get(name) in held:
                return self._indexes[name]
            if scheduler.state.drawn > self._places.get(name, -1):
                return None
            scheduler.candidates.pull()

    def _enter(self, candidate: object) -> None:
        if candidate is None or len(encode(candidate)) > 2**16:
            raise ValueError("a candidate cannot be null or larger than 65,536 bytes")
        if self.selector is None:
            self._begin(candidate)
        elif self.find(candidate) is not None:
            self.counts["duplicates"] += 1
        elif self.selector.candidates_held >= 10_000:
            raise ValueError("10,000 candidates already wait or run")
        else:
            self.add(candidate)

    def _begin(self, candidate: object) -> None:
        config = self.config
        self.source = [candidate]
        self._places = {_name(candidate): 0}
        self.selector = Selector(
            self.source,
            strategy=self._strategy(),
            seed=self.token if config["seed"] is None else config["seed"],
            **{key: config[key] for key in ("budget", "loss_range", "cases", "max_pending")},
        )

    def add(self, candidate: object) -> None:
        assert self.selector
        self.selector.add(candidate)

    def _report(self) -> None:
        events: list[Event] = self.selector.take_events() if self.selector else []
        for event in events:
            if isinstance(event, Ignored):
                self.counts["duplicates" if event.reason == "repeated" else "late"] += 1
            elif not (isinstance(event, Rejected) and event.reason in ("outrun", "screened")):
                self.counts["events"] += 1
            if isinstance(event, Promoted):
                self._promoted.append(event.candidate)

    def records(self) -> Iterator[Record]:
        yield from super().records()
        setup = {"kind": "selector", "config": self.config}
        yield "setup", setup | {"token": self.token, "source": self.source}
        yield "checkpoint", {"counts": self.counts, "state": self.selector and self.checkpoint()}
        yield "requests", segment(self.requests)
        yield "expired", segment(self.expired)
        if self.selector:
            yield "added", segment(self.selector.scheduler.candidates.added())

    def keep_tallies(self) -> None:
        """Guarded showed a promoted champion's record from its duel on, without its screen."""
        if self.selector and self.config["strategy"] == "guarded":
            for index, _, tally in self.selector.strategy.standings():
                self.selector.scheduler.state.records[index].tally = tally

    def checkpoint(self) -> Json:
        assert self.selector
        scheduler = self.selector.scheduler
        return recovery.checkpoint(scheduler) | {"outbox": snapshot.dump_outbox(scheduler)}


def _name(candidate: object) -> Hashable:
    if isinstance(candidate, dict | list):
        return list, json.dumps(candidate, sort_keys=True)
    return candidate
