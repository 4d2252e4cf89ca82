"""A rollout in the daemon: visits in, the split out."""

from collections import OrderedDict
from dataclasses import asdict
from typing import Any, Self

import msgspec

from streamsel import checks
from streamsel.selection.identity import name_of
from streamsel.selection.rollout.reading import read
from streamsel.selection.rollout.roster import Roster
from streamsel.selection.rollout.standings import Gap, standings
from streamsel.selection.rollout.traffic import Routing, Traffic
from streamsel.selection.units import key_of
from streamsel.service import protocol
from streamsel.service.protocol import Candidate, Input, Visit, encode
from streamsel.service.server.config import RolloutConfig
from streamsel.service.server.hosted import Hosted
from streamsel.service.server.records import Records, Write
from streamsel.snapshots import Json, finite

_LONGEST_HISTORY = 1000
_CATCHING_UP = 5.0  # seconds after connecting, in which routers send what they have held


class HostedRollout(Hosted):
    """Its facts are ["began", ...], ["told", ...] and ["passed", time].

    A change of the lineup is stored as a checkpoint, so that recovery never has to judge.
    Its time is the latest that a router has reported, so that an outage expires no visit.
    """

    kind = "rollout"
    topics = ("visits", "candidates")
    counted = (*Hosted.counted, "late")
    config: RolloutConfig

    def __init__(
        self, name: str, config: RolloutConfig, token: int, traffic: Traffic, stored: Records
    ) -> None:
        super().__init__(name, config, stored)
        self._token = token
        self._traffic = traffic
        traffic.visits.keeps_expired = True
        self._facts: list[list[Any]] = []
        self._now = 0.0
        # Outcomes that one router reported before another did their visit.
        self._early: OrderedDict[str, list[list[Any]]] = OrderedDict()
        self._stored_split = self._published_split = traffic.lineup.split.number
        self._connected_at: float | None = None

    @classmethod
    def new(cls, name: str, config: RolloutConfig, token: int) -> Self:
        return cls(name, config, token, config.build(name).traffic, {})

    @classmethod
    def recovered(cls, name: str, stored: Records) -> Self:
        setup = stored["setup"][-1]
        saved = stored["checkpoint"][-1]["state"]
        traffic = Traffic.load(saved, Roster.load(saved["roster"], [], None))
        config = msgspec.convert(setup["config"], RolloutConfig)
        hosted = cls(name, config, setup["token"], traffic, stored)
        hosted._now = saved["now"]
        hosted._early.update(saved["early"])
        for entry in stored.get("journal", ()):
            for fact in entry["facts"]:
                hosted._apply(fact)
        return hosted

    def reconfigure(self, config: Any) -> None:
        old = self.config
        traffic = self._traffic
        champions = name_of(old.champion), name_of(traffic.roster[traffic.lineup.champion])
        is_champion = name_of(getattr(config, "champion", None)) in champions
        self._adopt(config, {"share": True, "candidates": True, "champion": is_champion})
        before, after = ({name_of(c): c for c in each.candidates} for each in (old, config))
        for name, candidate in before.items():
            index = traffic.roster.find(candidate, traffic.roster.held)
            if name not in after and index in traffic.lineup.challengers:
                traffic.withdraw(candidate)
        if config.share != old.share:
            traffic.set_share(config.share)
        traffic.add([candidate for name, candidate in after.items() if name not in before])

    def _take(self, topic: str, item: Json) -> None:
        if topic == "candidates":
            candidate = msgspec.convert(item, Candidate).candidate
            protocol.check_candidate(candidate)
            self._traffic.add([candidate])
            return
        visit = msgspec.convert(item, Visit)
        time = (
            self._time if visit.time is None else min(checks.finite("time", visit.time), self._time)
        )
        facts = [] if visit.unit is None else [self._beginning(visit, time)]
        if not (facts and visit.loss is None and visit.reward is None and visit.metrics is None):
            traffic = self._traffic
            loss, values = read(
                traffic.settings, traffic.scale, visit.loss, visit.reward, visit.metrics
            )
            facts.append(["told", time, visit.visit, loss, values, visit.reward is not None])
        for fact in facts:
            self._record(fact)

    def _beginning(self, visit: Visit, time: float) -> list[Any]:
        traffic = self._traffic
        key = key_of("", visit.unit)
        if visit.candidate is not msgspec.UNSET:
            index = traffic.roster.find(visit.candidate, traffic.serving[1])
            return ["began", time, visit.visit, index, key, traffic.lineup.split.number, "directed"]
        token, _, number = (visit.split or "").partition("-")
        if token != f"{self._token:x}" or not number.isdecimal() or visit.index is None:
            raise ValueError(
                "a visit needs a candidate, or an index and a split that this rollout published, "
                f"not {checks.brief(visit.split)}"
            )
        return ["began", time, visit.visit, visit.index, key, int(number), "router"]

    def _record(self, fact: list[Any]) -> None:
        self._facts.append(fact)
        ignored, has_news = self._apply(fact)
        for reason in ignored:
            self._counts["duplicates" if reason == "repeated" else "late"] += 1
        if has_news:
            self._traffic.judge(self._now)

    def _apply(self, fact: list[Any]) -> tuple[list[str], bool]:
        """Gives the reason for each part that was ignored, and whether there is more to judge."""
        kind, time, *details = fact
        self._now = max(self._now, time)
        ignored = []
        if kind == "began":
            ignored = self._begin(time, *details)
        elif kind == "told":
            ignored = self._tell(time, *details)
        return ignored, self._traffic.advance(self._now)

    def _begin(
        self, time: float, visit: str, index: int, key: int, split: int, routing: Routing
    ) -> list[str]:
        if visit in self._traffic.visits.rows:
            return ["repeated"]
        self._traffic.begin(visit, index, key, split, time, routing)
        if visit not in self._traffic.visits.rows:
            return ["late"] * len(self._early.pop(visit, ()))
        return [reason for told in self._early.pop(visit, ()) for reason in self._tell(*told)]

    def _tell(
        self, time: float, visit: str, loss: float | None, values: list[Any], is_reward: bool
    ) -> list[str]:
        traffic = self._traffic
        traffic.has_rewards |= is_reward
        if visit in traffic.visits.rows:
            reason = traffic.tell(visit, loss, values, time)
            return [reason] if reason else []
        waiting = self._early.setdefault(visit, [])
        if len(waiting) > len(traffic.settings.guardrails):
            return ["repeated"]
        waiting.append([time, visit, loss, values, is_reward])
        if len(self._early) > traffic.settings.max_open:
            return ["late"] * len(self._early.popitem(last=False)[1])
        return []

    def due(self, clock: float, time: float) -> Input | None:
        if self._connected_at is None:
            self._connected_at = clock
        is_due = clock > self._connected_at + _CATCHING_UP and self._traffic.deadline < time
        return Input(self.name, "passed", b"") if is_due else None

    def restart_timeouts(self) -> None:
        self._connected_at = None

    def _act(self, action: Input) -> None:
        if action.kind == "passed":
            self._record(["passed", self._time])

    def conclude(self) -> None:
        traffic = self._traffic
        for event in traffic.events:
            text = self._announce(type(event).__name__, asdict(event))
            self._output.writes.append(Write(self.name, "history", text, keep=_LONGEST_HISTORY))
        traffic.events = []
        if traffic.lineup.split.number != self._published_split:
            self._published_split = traffic.lineup.split.number
            self._output.retained += self.retained(self._time)
        super().conclude()

    def retained(self, time: float) -> list[tuple[str, str]]:
        split, serving = self._traffic.serving
        message = {
            "split": f"{self._token:x}-{split.number}",
            "time": time,
            "salt": split.salt,
            "champion": split.champion,
            "slices": msgspec.to_builtins(split.slices),
            "candidates": serving,
        }
        return [(f"{self.name}/split", encode(message))]

    def summary(self) -> Json:
        traffic = self._traffic
        listed = [
            asdict(each)
            | {
                "gap": _gap(each.gap),
                "guardrails": {n: _gap(g) for n, g in each.guardrails.items()},
            }
            for each in standings(traffic)
        ]
        summary = {
            "champion": listed[0]["candidate"],
            "share": traffic.lineup.share,
            "visits": traffic.visits.routed,
            "unrecorded": traffic.visits.unrecorded,
            "unmatched": len(self._early),
            "measure": "reward" if traffic.has_rewards else "loss",
            "guardrails": dict(traffic.settings.guardrails),
            "standings": listed,
        }
        return summary | super().summary()

    def writes(self, unhurried: bool) -> list[Write]:
        self._setup_changed |= self._traffic.lineup.split.number != self._stored_split
        self._stored_split = self._traffic.lineup.split.number
        return super().writes(unhurried)

    def _take_facts(self) -> list[Any]:
        facts = self._facts
        self._facts = []
        return facts

    def _setup(self) -> Json:
        return super()._setup() | {"token": self._token}

    def _state(self) -> Json:
        return self._traffic.dump() | {"now": self._now, "early": list(self._early.items())}


def _gap(gap: Gap | None) -> Json | None:
    return gap and {"size": gap.size, "interval": finite([gap.low, gap.high])}
