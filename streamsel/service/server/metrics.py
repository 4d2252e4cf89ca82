"""Prometheus metrics: the numbers in the states that the daemon last published.

Users' names are only ever the values of labels, which the library escapes.
"""

import zlib
from collections.abc import Iterator
from typing import Any

from streamsel.extras import needs
from streamsel.service.errors import ServiceError
from streamsel.service.protocol import encode
from streamsel.service.server.config import MetricsConfig
from streamsel.snapshots import Json

with needs("metrics"):
    from prometheus_client import CollectorRegistry, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    from prometheus_client.registry import Collector

_LONGEST_LABEL = 64

_COUNTERS = {
    "lost_queues": "Times that the broker had not kept the daemon's session",
    "spent": "Trials charged to the budget",
    "cost": "The sum of the outcomes' costs",
    "lost": "Trials given up",
    "late": "Outcomes that came too late to count",
    "observations": "Observations counted",
    "visits": "Visits reported",
    "events": "Events announced",
    "refused": "Items refused",
    "skipped": "Messages from devices with no reward in them",
    "let_go": "Silent trajectories that were let go",
    "duplicates": "Items that had come before, or will come again",
    "dropped": "QoS 0 messages dropped by a full queue",
}
_GAUGES = {
    "connected": "Whether the link to the broker is up",
    "config_is_loaded": "Whether the last reload was taken",
    "pending": "Trials out",
    "loss": "The champion's loss",
    "reward": "The champion's reward",
    "done": "Whether it is sure, or has spent its budget",
    "in_contention": "Candidates that are not ruled out",
    "missing": "Items in the gaps of _seq",
    "trajectories": "Trajectories that are open",
    "mapping_score": "Lower is better",
    "mapping_states": "A mapping's states",
    "mapping_is_best": "1 for the best mapping",
    "lead_is_clear": "Whether the best mapping is clearly ahead",
    "candidate_is_champion": "1 for the champion",
    "candidate_is_contender": "1 for a candidate that is not ruled out",
    "candidate_trials": "A candidate's outcomes",
    "candidate_loss": "A candidate's mean loss",
    "candidate_reward": "A candidate's mean reward",
    "candidate_share": "A candidate's share of the units",
    "candidate_is_mismatched": "Whether its traffic or outcomes do not match the split",
    "gap": "A candidate's mean less the champion's",
    "gap_low": "The lower end of its interval",
    "gap_high": "The upper end of its interval",
}

Sample = tuple[str, dict[str, str], Any]  # the metric, the labels and the value


class _States(Collector):
    def __init__(self, states: dict[str, Json], health: dict[str, int]) -> None:
        self._states = states
        self._health = health

    def collect(self) -> Iterator[Any]:
        samples: list[Sample] = [(key, {}, value) for key, value in self._health.items()]
        for name, state in self._states.copy().items():  # this runs on the server's thread
            samples += [(key, {"name": name} | more, n) for key, more, n in _samples(state)]
        families: dict[str, Any] = {}
        seen = set()  # 1 and "1" have the same label
        for key, labels, value in samples:
            if value is None or (series := (key, *labels.values())) in seen:
                continue
            seen.add(series)
            if key not in families:
                kind = CounterMetricFamily if key in _COUNTERS else GaugeMetricFamily
                described = (_COUNTERS | _GAUGES)[key]
                families[key] = kind(f"streamsel_{key}", described, labels=list(labels))
            families[key].add_metric(list(labels.values()), float(value))
        yield from families.values()


def _samples(state: Json) -> Iterator[Sample]:
    for key in state.keys() & (_COUNTERS.keys() | _GAUGES):
        yield key, {}, state[key]
    if state.get("lead"):
        yield "lead_is_clear", {}, state["lead"]["clear"]
    for name, score in state.get("scores", {}).items():
        labels = {"mapping": _label(name)}
        yield "mapping_score", labels, score["score"]
        yield "mapping_states", labels, score["states"]
        yield "mapping_is_best", labels, name == state["best"]
    for standing in state.get("standings", ()):
        yield from _of_candidate(state, standing)


def _of_candidate(state: Json, standing: Json) -> Iterator[Sample]:
    labels = {"candidate": _label(standing["candidate"])}
    yield "candidate_is_champion", labels, standing["candidate"] == state["champion"]
    for key in ("trials", "loss", "reward", "share"):
        yield f"candidate_{key}", labels, standing.get(key)
    if "contenders" in state:
        yield "candidate_is_contender", labels, standing["candidate"] in state["contenders"]
        return
    yield "candidate_is_mismatched", labels, bool(standing["mismatch"])
    for metric, gap in [(state["measure"], standing["gap"]), *standing["guardrails"].items()]:
        values = [gap["size"], *gap["interval"]] if gap else []
        for key, value in zip(("gap", "gap_low", "gap_high"), values, strict=False):
            yield key, labels | {"metric": _label(metric)}, value


def _label(value: object) -> str:
    """A long one is cut, and kept apart from others by its checksum."""
    text = value if isinstance(value, str) and value.isprintable() else encode(value)
    if len(text) <= _LONGEST_LABEL:
        return text
    return f"{text[: _LONGEST_LABEL - 9]}~{zlib.crc32(text.encode()):08x}"


def serve_metrics(config: MetricsConfig, states: dict[str, Json], health: dict[str, int]) -> None:
    registry = CollectorRegistry()
    registry.register(_States(states, health))
    try:
        start_http_server(config.port, config.host, registry)
    except OSError as error:
        raise ServiceError(
            f"metrics cannot listen on {config.host}:{config.port}: {error}"
        ) from None
