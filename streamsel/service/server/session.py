"""One connection's loop: take what has arrived, apply it, commit, then acknowledge and reply."""

import asyncio
import functools
import time

from streamsel.service.errors import ServiceError
from streamsel.service.mqtt.hearing import PROBE, Hearing
from streamsel.service.mqtt.inbox import Delivery
from streamsel.service.mqtt.link import Link, log
from streamsel.service.protocol import Input, encode
from streamsel.service.server.announcer import Announcer
from streamsel.service.server.served import Served
from streamsel.service.server.troubles import Trouble

_TICK = 0.1
_TIME_FOR_STATES = 0.05  # seconds in one tick
_REST = 20  # under load, times as long as its last state took, before a name's next
_TIME_TO_ANSWER = 0.5  # for a daemon that may have one of our names
_REPEAT_EVERY = 2.0  # where the broker retains nothing


class Session:
    def __init__(self, link: Link, served: Served) -> None:
        self._link = link
        self._served = served
        self._broker = served.config.broker
        self._store = served.store
        self._announcer = Announcer(link, self._broker.prefix, served.store, served.troubles)
        self._hearing = Hearing(link, [])
        self._followed = 0  # the version of what is served
        self._subscribed: list[str] = []
        self._reading: list[object] = []  # the configs of the scorers that read devices
        self._stale: dict[str, None] = {}  # whose state is to be published, longest waiting first
        self._rested_at: dict[str, float] = {}
        self._repeat_at = 0.0

    async def open(self) -> None:
        served = self._served
        if not self._link.has_session and self._store.recall("filters"):
            served.health["lost_queues"] += 1
            log.warning(
                "the broker has not kept our session: what was sent meanwhile is lost, "
                "unless its sender resends it"
            )
        for hosted in served.hosted.values():
            hosted.restart_timeouts()
        await self._follow()
        served.presence.has_been_online = True

    async def _follow(self) -> None:
        """Subscribe and publish for what is served now."""
        link = self._link
        served = self._served
        self._followed = served.version
        await self._subscribe()
        may_clash = served.presence.may_clash(link.inbox)
        served.presence.announce(link)
        if may_clash:
            await asyncio.sleep(_TIME_TO_ANSWER)
            for delivery in list(link.inbox):
                served.leave(served.presence.hear(link, delivery))
        self._hearing = Hearing(link, served.routes.own)
        self._announcer.tell_events(served.take_events())
        for name in self._store.recall("announced") or ():
            if name in served.config.names:
                continue
            if served.presence.is_claimed(name):
                self._note_cleared(name)
            else:
                self._announcer.clear(name, functools.partial(self._note_cleared, name))
        announced = {*(self._store.recall("announced") or ()), *served.hosted}
        self._store.remember("announced", sorted(announced))
        self._repeat()

    async def _subscribe(self) -> None:
        link = self._link
        served = self._served
        presence = served.presence.pattern(link.limits.wildcards)
        wanted = list(dict.fromkeys([presence, *served.routes.filters(link.limits.wildcards)]))
        # To subscribe again brings the retained values, which only a changed scorer needs.
        reading: list[object] = [
            (n, each.config) for n, each in served.hosted.items() if each.patterns
        ]
        new = [each for each in wanted if each not in self._subscribed or reading != self._reading]
        before = self._store.recall("filters") or []
        self._store.remember("filters", list(dict.fromkeys([*before, *wanted])))
        # At once, since old and new filters may overlap, and the new first.
        stale = [pattern for pattern in before if pattern not in wanted]
        denied, _ = await asyncio.gather(link.subscribe(new), link.unsubscribe(stale))
        self._store.remember("filters", wanted)
        self._subscribed = [pattern for pattern in wanted if pattern not in denied]
        self._reading = reading
        for pattern, message in denied.items():
            self._deny(pattern, message)

    def _note_cleared(self, name: str) -> None:
        if name not in self._served.config.names:
            announced = self._store.recall("announced")
            self._store.remember("announced", [each for each in announced if each != name])

    def _repeat(self) -> None:
        self._repeat_at = time.monotonic() + _REPEAT_EVERY
        self._stale.update(dict.fromkeys(self._served.hosted))
        for hosted in self._served.hosted.values():
            self._announcer.retain(hosted.retained(time.time()))

    async def serve(self) -> None:
        """Until the daemon is to stop."""
        link = self._link
        served = self._served
        last_tick = time.monotonic()
        is_busy = False
        while not served.is_stopping:
            if self._followed != served.version:
                await self._follow()
            deliveries = await link.receive(_TICK)
            self._commit(self._inputs(deliveries), deliveries)
            self._report_refusals()
            is_busy = is_busy or bool(deliveries)
            if (passed := time.monotonic() - last_tick) >= _TICK:
                last_tick += passed
                served.clock += min(passed, 1.0)  # a longer step was a suspension
                self._tick(is_busy)
                is_busy = False
        self._publish_states(list(self._stale), is_busy=False, seconds=60)
        link.publish(served.presence.topic, served.presence.payload(False, has_stopped=True), True)
        await link.drain()

    def _inputs(self, deliveries: list[Delivery]) -> list[Input]:
        served = self._served
        inputs = []
        for delivery in deliveries:
            if served.presence.is_about_daemons(delivery.topic):
                served.leave(served.presence.hear(self._link, delivery))
            elif delivery.payload == PROBE and (route := served.routes.own_route(delivery.topic)):
                self._hearing.unheard.discard("/".join([self._broker.prefix, *route]))
            else:
                inputs += served.routes.inputs(delivery)
        for topic, count in self._link.inbox.dropped.items():
            for each in served.routes.inputs(Delivery(topic, b"", False, 0, 0)):
                inputs.append(Input(each.name, "dropped", b"%d" % count))
        self._link.inbox.dropped.clear()
        return [each for each in inputs if each.name in served.hosted]

    def _commit(self, inputs: list[Input], deliveries: list[Delivery]) -> None:
        events = []
        if inputs:
            output = self._store.engine.apply(inputs, time.time(), self._announcer.room)
            events = self._store.commit(output.writes)
            self._stale.update(dict.fromkeys(message.name for message in inputs))
            self._served.troubles.note(output.troubles)
            self._announcer.reply(output)
        self._link.acknowledge(deliveries)
        self._announcer.tell_events(events)

    def _tick(self, is_busy: bool) -> None:
        served = self._served
        for topic in self._hearing.check(is_busy):
            if self._broker.protocol == "5":
                self._deny(topic, f"the broker's ACL denies the subscription to {topic}")
            else:  # which does not say whether the probe got out
                log.error(
                    "the broker's ACL denies the subscription to, or publishing on, %s", topic
                )
        now = time.time()
        is_behind = bool(self._link.inbox)
        due = (each.due(served.clock, now, is_behind) for each in served.hosted.values())
        self._commit([action for action in due if action], [])
        if not self._link.limits.retain and time.monotonic() >= self._repeat_at:
            self._repeat()
        rested = [n for n in self._stale if self._rested_at.get(n, 0) <= time.monotonic()]
        self._publish_states(rested[: 50 if is_busy else 500], is_busy, _TIME_FOR_STATES)
        served.troubles.tell(time.monotonic())
        if not is_busy:
            self._store.commit([])  # which events have been published

    def _publish_states(self, names: list[str], is_busy: bool, seconds: float) -> None:
        """A name whose state is slow to work out waits the longer, and the others do not."""
        served = self._served
        ends_at = time.monotonic() + seconds * (0.1 if is_busy else 1)
        for name in names:
            if (started := time.monotonic()) > ends_at or not self._announcer.has_room:
                return
            if name in served.hosted:
                self._commit([Input(name, "review", b"")], [])
                served.states[name] = state = served.hosted[name].summary()
                self._announcer.retain([(f"{name}/state", encode(state))])
                cost = time.monotonic() - started
                self._rested_at[name] = started + cost * (_REST if is_busy else 2)
            del self._stale[name]

    def _report_refusals(self) -> None:
        served = self._served
        while self._link.refused:
            topic, reason = self._link.refused.pop()
            message = f"the broker denied publishing on {topic}: {reason}. Check its ACL"
            name, kind, *_ = topic.removeprefix(f"{self._broker.prefix}/").split("/")
            if topic in served.routes.own:  # only a probe, which a strict ACL may well forbid
                self._hearing.unheard.discard(topic)
            elif kind in ("trials", "receipts") or name not in (*served.hosted, "_daemon"):
                served.troubles.note([Trouble(name, "not sent", message)])
            else:
                self._deny(topic, message)

    def _deny(self, topic: str, message: str) -> None:
        """It stops the daemon, unless all can go on without the topic, or a reload brought it."""
        served = self._served
        names = served.routes.names_for(topic)
        if topic.endswith("/orders") or topic == served.presence.pattern(has_wildcards=True):
            log.warning(message)
        elif names and served.reloaded.issuperset(names):
            log.error("%s: %s is not served until a reload", message, ", ".join(names))
            served.health["config_is_loaded"] = 0
            served.leave(names)
        else:
            raise ServiceError(message)
