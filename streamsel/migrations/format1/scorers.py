"""Replays a scorer's messages."""

from collections.abc import Iterator
from typing import Any

from streamsel import checks
from streamsel.frames import LARGEST_REWARD
from streamsel.migrations.format1.messages import Message, Record, Replay
from streamsel.mrp.mappings.features import FeatureMapping, read_label, read_number
from streamsel.mrp.mappings.grid import Grid
from streamsel.mrp.mappings.tree import Tree
from streamsel.mrp.scorer import MRPScorer
from streamsel.snapshots import Json


class ScorerReplay(Replay):
    topics = ("observations",)

    def __init__(self, config: Json, saved: Json) -> None:
        super().__init__(config, saved)
        mappings: dict[str, FeatureMapping] = {n: Grid(s) for n, s in config["mappings"].items()}
        mappings |= {name: Tree(spec) for name, spec in config["trees"].items()}
        power = config["penalty"]
        penalty: Any = (lambda total: total**power) if isinstance(power, float) else power
        self._scorer = MRPScorer.restore(saved["scorer"], mappings, penalty=penalty)
        self._labels = {name for mapping in mappings.values() for name in mapping.labels}
        self._numbers = {name for mapping in mappings.values() for name in mapping.edges}
        self._best = saved["announced"]
        self.was_reviewed = False

    def take(self, topic: str, item: Json) -> None:
        field = self.config["trajectory"]
        for name in (*self._labels, field):
            if type(item.get(name)) is str and len(item[name]) > 256:
                raise ValueError(f"{name!r} is longer than 256 characters")
        trajectory = field and _required(item, field)
        if (reward := self.config["reward"]) in item:
            # Format 1 refused a missing feature, and a refusal did not break the chain.
            checks.within("reward", item[reward], -LARGEST_REWARD, LARGEST_REWARD)
            for name in (*self._labels, *self._numbers):
                _required(item, name)
            for name in self._numbers:
                read_number(item, name)
            self._scorer.update(item, item[reward], trajectory)
        if item.get("_end") is True:
            self._scorer.end(trajectory)
        elif reward not in item:
            raise ValueError(f"the reward {reward!r} is missing")

    def act(self, action: Message) -> None:
        best = self._scorer.best
        self.counts["events"] += best != self._best
        self._best = best
        self.was_reviewed = True

    def records(self) -> Iterator[Record]:
        yield from super().records()
        counter = self._scorer.counter
        keys = counter.trajectories.slots
        progress = {"counts": self.counts, "notes": {"best": self._best}}
        yield "setup", {"kind": "scorer", "config": self.config}
        yield "checkpoint", progress | {"state": {"windows": counter.dump_windows(), "clock": 0.0}}
        heard = [[key, 0.0, None] for key in keys]
        yield "trajectories", counter.dump_trajectories(keys) | {"heard": heard, "size": len(keys)}


def _required(item: Json, field: str) -> Any:
    if (value := read_label(item, field)) is None:
        raise ValueError(f"feature {field!r} is missing from {checks.brief(item)}")
    return value
