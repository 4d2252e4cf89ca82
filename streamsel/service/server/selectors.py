"""A selector in the daemon: asks, outcomes, new candidates and timeouts."""

import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import msgspec

from streamsel import Event, Ignored, Promoted, Rejected, Selector
from streamsel.checks import brief
from streamsel.selection import recovery, snapshot
from streamsel.selection.candidates import Candidates
from streamsel.selection.facts import Fact, Left
from streamsel.selection.identity import is_copy, name_of
from streamsel.selection.source import Source
from streamsel.selection.state import State
from streamsel.service import protocol
from streamsel.service.protocol import Ask, Candidate, Input, Outcome, encode
from streamsel.service.server.config import SelectorConfig
from streamsel.service.server.hosted import Hosted
from streamsel.service.server.records import Records, Rows, Write
from streamsel.service.server.requests import Requests
from streamsel.snapshots import Json, finite

MAX_CANDIDATES = 10_000
_MOST_SHOWN = 20
_REMEMBERED_EXPIRIES = 1000
_MOST_TICKET_BYTES = 2**24  # for one commit
_ROUTINE_REJECTIONS = ("outrun", "screened")  # one every few trials: not worth a message each

_unpacked = msgspec.json.Decoder(list[Fact]).decode


class HostedSelector(Hosted):
    kind = "selector"
    topics = ("ask", "outcomes", "candidates")
    counted = (*Hosted.counted, "late")
    config: SelectorConfig

    def __init__(
        self, name: str, config: SelectorConfig, token: int, source: list[Any], stored: Records
    ) -> None:
        """`token` is a random number that marks its trial ids, and `source` its first list."""
        super().__init__(name, config, stored)
        self._token = token
        self._id_prefix = f"{token:x}-"
        self._seed = token if config.seed is None else config.seed
        self._source = source  # in the order of the config
        self._requests = Requests(name, stored)
        self._expired: Rows[int, bool] = Rows(name, "expired", stored, bool)
        self._added: Rows[int, Any] = Rows(name, "added", stored, Any)  # held, and not listed
        self._rows += [self._requests.rows, self._expired, self._added]
        self._selector: Selector[Any] | None = None
        self._entered = 0  # candidates, as of the last commit
        self._departed: set[int] = set()  # of the added: have left, but are named for lost trials
        # The clock reading at which each open trial was first noticed. It is not stored, so
        # that time without a daemon or a broker does not count.
        self._since: dict[int, float | None] = {}

    @classmethod
    def new(cls, name: str, config: SelectorConfig, token: int) -> Self:
        config = config.settled()
        hosted = cls(name, config, token, _distinct(config), {})
        if hosted._source or config.champion is not None:
            hosted._host(config.build(hosted._source, hosted._seed))
        return hosted

    @classmethod
    def recovered(cls, name: str, stored: Records) -> Self:
        setup = stored["setup"][-1]
        config = msgspec.convert(setup["config"], SelectorConfig)
        hosted = cls(name, config, setup["token"], setup["source"], stored)
        if saved := stored["checkpoint"][-1]["state"]:
            hosted._recover(saved, stored.get("journal", ()))
        return hosted

    def _recover(self, saved: Json, entries: Sequence[Json]) -> None:
        journal = [fact for entry in entries for fact in _unpacked(entry["facts"])]
        strategy = self.config.build_strategy()
        source = Source(self._source)
        objects = functools.partial(self._objects, source)
        scheduler = recovery.recover(saved, journal, source, objects, strategy)
        if not entries:  # every commit announces all events, but the start does not
            snapshot.load_outbox(scheduler, saved["outbox"])
        self._host(Selector.around(scheduler, self.config.max_pending, self._seed))
        self._entered = scheduler.state.entered
        self._departed = set(scheduler.state.departed_lost)
        self._since = dict.fromkeys(scheduler.state.open)
        if not saved["cache"] or saved["cache"]["version"] != strategy.cache_version:
            self._journal_length += 1  # so that the start stores the rebuilt cache

    def _objects(self, source: Source[Any], state: State) -> dict[int, Any]:
        assert source.listed is not None
        return {
            index: self._added.by_key[index] if origin is None else source.listed[origin]
            for index, origin in state.origins().items()
        }

    def _host(self, selector: Selector[Any]) -> None:
        self._selector = selector
        selector.scheduler.state.journal = []

    def reconfigure(self, config: Any) -> None:
        if isinstance(config, SelectorConfig):
            config = config.settled(self.config)
        listed = self.config.candidates
        appended = is_copy(getattr(config, "candidates", [])[: len(listed)], listed)
        self._adopt(config, {"trial_timeout": True, "candidates": appended})
        for candidate in config.candidates[len(listed) :]:
            self._enter(candidate)

    def _take(self, topic: str, item: Json) -> None:
        if topic == "outcomes":
            if events := self._count(msgspec.convert(item, Outcome)):
                self._report(events)
            return
        if topic == "ask":
            self._answer(msgspec.convert(item, Ask))
        else:
            self._enter(msgspec.convert(item, Candidate).candidate)
        if self._selector:
            self._report(self._selector.take_events())

    def _count(self, outcome: Outcome) -> list[Event]:
        if (selector := self._selector) is None:
            raise ValueError("there are no candidates yet")
        given = {"loss": outcome.loss, "reward": outcome.reward, "cost": outcome.cost}
        if outcome.trial is None:
            if outcome.candidate is msgspec.UNSET:
                raise ValueError("an outcome needs a trial or a candidate")
            more = {"case": outcome.case, "unit": outcome.unit, "started": outcome.started}
            return selector.observe(outcome.candidate, **given, **more)
        digits = outcome.trial.removeprefix(self._id_prefix)
        if digits == outcome.trial or not digits.isdecimal():
            raise ValueError(f"unknown trial {brief(outcome.trial)}: no such id was issued")
        number = int(digits)
        events = selector.expire(number) if outcome.lost else selector.tell(number, **given)
        self._since.pop(number, None)
        if number in self._expired.by_key:  # its first answer, which tells of too short a timeout
            self._expired.pop(number)
            self._counts["late"] += 1
            return [event for event in events if not isinstance(event, Ignored)]
        return events

    def _answer(self, ask: Ask) -> None:
        protocol.check_name("worker", ask.worker)
        if self._output.ticket_bytes > _MOST_TICKET_BYTES:
            raise ValueError("too many trials are being sent at once: ask again")
        key = encode([ask.worker, ask.request])
        if (trials := self._requests.get(key)) is None:
            numbers, trials = self._issue(ask.n)
            if numbers and ask.request is not None:
                self._requests.keep(key, numbers, trials, self._since)
        timeout = self.config.trial_timeout
        rest = encode(
            {
                "done": self._done,
                "waiting": self._waiting,
                "request": ask.request,
                "timeout": timeout,
            }
        )
        reply = f'{{"trials":{trials},{rest[1:]}'
        self._output.ticket_bytes += len(reply)
        self._output.tickets.append((f"{self.name}/trials/{ask.worker}", reply))

    def _issue(self, count: int) -> tuple[list[int], str]:
        numbers = []
        texts = []
        room = protocol.MAX_PAYLOAD - 2 * protocol.MAX_CANDIDATE
        for trial in itertools.islice(
            iter(self._selector.ask, None) if self._selector else (), count
        ):
            ticket = f"{self._id_prefix}{trial.id}"
            numbers.append(trial.id)
            texts.append(
                encode({"trial": ticket, "candidate": trial.candidate, "case": trial.case})
            )
            self._since[trial.id] = None
            if (room := room - len(texts[-1])) < 0:
                break
        return numbers, f"[{','.join(texts)}]"

    def _enter(self, candidate: object) -> None:
        protocol.check_candidate(candidate)
        if self._selector is None:
            self._source = [candidate]
            self._host(self.config.build(self._source, self._seed))
            self._setup_changed = True
        elif candidate in self._selector:
            self._counts["duplicates"] += 1
        elif self._selector.candidates_held >= MAX_CANDIDATES:
            raise ValueError(f"{MAX_CANDIDATES:,} candidates already wait or run")
        else:
            self._selector.add(candidate)

    def _report(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Ignored):
                if event.reason == "unknown":
                    raise ValueError("that candidate is not in the running")
                self._counts["duplicates" if event.reason == "repeated" else "late"] += 1
            elif not (isinstance(event, Rejected) and event.reason in _ROUTINE_REJECTIONS):
                text = self._announce(type(event).__name__, asdict(event))
                if isinstance(event, Promoted):
                    self._output.writes.append(Write(self.name, "promotion", text))

    def due(self, clock: float, time: float) -> Input | None:
        """The input that expires the trials past their timeout, if there are any."""
        for number in reversed(self._since):
            if self._since[number] is not None:
                break
            self._since[number] = clock
        limit = clock - self.config.trial_timeout
        late = []
        for number, since in self._since.items():
            if since is None or since > limit:
                break
            late.append(number)
        return Input(self.name, "expire", encode(late).encode()) if late else None

    def restart_timeouts(self) -> None:
        self._since = dict.fromkeys(self._since)

    def _act(self, action: Input) -> None:
        if action.kind == "expire" and self._selector:
            for number in json.loads(action.payload):
                del self._since[number]
                self._expired.put(number, True)
                if len(self._expired.by_key) > _REMEMBERED_EXPIRIES:
                    self._expired.pop(next(iter(self._expired.by_key)))
                self._report(self._selector.expire(number))

    @property
    def _done(self) -> bool:
        """With no challenger left it waits for one, and is not done."""
        reason = self._selector and self._selector.scheduler.state.reason
        return reason in ("budget", "cost", "sure")

    @property
    def _waiting(self) -> bool:
        return self._selector is None or (self._selector.done and not self._done)

    def summary(self) -> Json:
        summary: Json = {
            "champion": None,
            "spent": 0,
            "budget": self.config.budget,
            "done": self._done,
        }
        if selector := self._selector:
            whole = selector.result()
            result = asdict(replace(whole, contenders=whole.contenders[:_MOST_SHOWN]))
            summary |= {
                "spent": result.pop("trials"),
                **result,
                **{key: finite(result[key]) for key in ("interval", "reward_interval")},
                "in_contention": len(whole.contenders),
                "pending": len(self._since),
                "standings": [asdict(standing) for standing in selector.standings(_MOST_SHOWN)],
            }
        summary |= {"waiting": self._waiting, "strategy": self.config.strategy}
        return summary | super().summary()

    def conclude(self) -> None:
        if self._selector:
            self._report(self._selector.take_events())
        super().conclude()

    def _take_facts(self) -> list[Any]:
        if self._selector is None:
            return []
        state = self._selector.scheduler.state
        facts = state.journal or []
        state.journal = []
        if state.entered > self._entered or self._added.by_key:
            self._store_added(self._selector.scheduler.candidates, state, facts)
        return facts

    def _store_added(self, candidates: Candidates[Any], state: State, facts: list[Fact]) -> None:
        for index in range(self._entered, state.entered):
            if index in state.records and state.records[index].origin is None:
                self._added.put(index, candidates.held[index])
        self._entered = state.entered
        if left := {fact.index for fact in facts if type(fact) is Left}:
            for index in (left | self._departed) & self._added.by_key.keys():
                self._added.pop(index)
            self._departed = {
                i for i, (origin, *_) in state.departed_lost.items() if origin is None
            }
            for index in self._departed:
                self._added.put(index, candidates.departed[index])

    def _packed(self, facts: list[Any]) -> str:
        """One text is stored many times faster than as many lists."""
        return msgspec.json.encode(facts).decode()

    def _setup(self) -> Json:
        return super()._setup() | {"token": self._token, "source": self._source}

    def _state(self) -> Json | None:
        if self._selector is None:
            return None
        scheduler = self._selector.scheduler
        return recovery.checkpoint(scheduler) | {"outbox": snapshot.dump_outbox(scheduler)}


def _distinct(config: SelectorConfig) -> list[Any]:
    """The listed candidates, without copies of the champion or of each other."""
    namesakes = defaultdict(list, {name_of(config.champion): [config.champion]})
    distinct = []
    for candidate in config.candidates:
        earlier = namesakes[name_of(candidate)]
        if not any(is_copy(candidate, other) for other in earlier):
            earlier.append(candidate)
            distinct.append(candidate)
    return distinct
