"""Which topics the daemon subscribes to, and which names a message is for."""

from collections import defaultdict
from collections.abc import Iterable

from paho.mqtt.matcher import MQTTMatcher

from streamsel.service.mqtt.filters import undotted, without_overlaps
from streamsel.service.mqtt.inbox import Delivery
from streamsel.service.protocol import Input
from streamsel.service.server.hosted import Hosted

_MOST_FILTERS = 49  # AWS and Azure allow 50, and one is for presence


class Routes:
    def __init__(self, prefix: str, served: Iterable[Hosted]) -> None:
        self._prefix = prefix
        self._own_starts = f"{prefix}/", undotted(f"{prefix}/")
        self.own: dict[str, tuple[str, str]] = {}  # the name and the kind, by topic
        listeners = defaultdict(list)
        for hosted in served:
            self.own |= {f"{prefix}/{hosted.name}/{k}": (hosted.name, k) for k in hosted.topics}
            for pattern in hosted.patterns:
                listeners[pattern].append(hosted.name)
        self._delivered = {undotted(topic): route for topic, route in self.own.items()} | self.own
        self._listeners = dict(listeners)
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for pattern, names in listeners.items():
            for spelling in {pattern, undotted(pattern)}:
                if spelling == pattern or spelling not in listeners:
                    self._matcher[spelling] = spelling, names

    def filters(self, has_wildcards: bool) -> list[str]:
        """With many names, wildcards stand for them. Other daemons' messages are then ignored."""
        own = list(self.own)
        if has_wildcards and len(own) + len(self._listeners) > _MOST_FILTERS:
            shapes = {(n, kind) for name, kind in self.own.values() for n in {0, name.count(".")}}
            own = [f"{self._prefix}/{'+/' * dots}+/{kind}" for dots, kind in sorted(shapes)]
        return without_overlaps([*own, *self._listeners])

    def names_for(self, topic: str) -> list[str]:
        """Those that a filter, or a topic under the prefix, is there for."""
        name = topic.removeprefix(f"{self._prefix}/").partition("/")[0]
        return self._listeners.get(topic, [name])

    def own_route(self, topic: str) -> tuple[str, str] | None:
        return self._delivered.get(topic)

    def inputs(self, delivery: Delivery) -> list[Input]:
        topic, payload, retained, _, _ = delivery
        if route := self._delivered.get(topic):
            return [Input(*route, payload, retained)]
        if topic.startswith(self._own_starts):  # a wide filter must not feed on our own output
            return []
        matches = self._matcher.iter_match(topic)  # type: ignore[no-untyped-call]
        patterns = {name: pattern for pattern, names in matches for name in names}
        return [Input(n, "device", payload, retained, topic, p) for n, p in patterns.items()]
