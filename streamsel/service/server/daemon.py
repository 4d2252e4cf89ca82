"""The daemon's loop: take what has arrived, apply it, commit, and then acknowledge and reply."""

import asyncio
import contextlib
import functools
import gc
import hashlib
import itertools
import secrets
import signal
import time
from collections import deque
from pathlib import Path

from streamsel.service.errors import ServiceError
from streamsel.service.mqtt.inbox import Delivery
from streamsel.service.mqtt.link import Link, connect, log, reconnecting
from streamsel.service.mqtt.presence import PROBE, Hearing, Presence
from streamsel.service.protocol import Input, encode
from streamsel.service.server.config import Config
from streamsel.service.server.store import Store
from streamsel.snapshots import Json

_TICK = 0.1
_MOST_UNCONFIRMED = 2000  # past this events and states wait, and errors are only counted
_MOST_REPLIES, _MOST_REPLY_BYTES = 20_000, 2**26  # past these, whoever wants a reply asks again


class Daemon:
    def __init__(self, config: Config, store: Store) -> None:
        self._broker = config.broker
        self._store = store
        self._engine = store.engine
        self._engine.configure(config.names, lambda: secrets.randbits(48))
        store.commit(self._engine.checkpoint())
        for name in self._engine.hosted.keys() - config.names.keys():
            log.warning("%s is not in the config: its state is kept, and it is not served", name)
        self._served = [self._engine.hosted[name] for name in config.names]
        self._routes = {
            f"{self._broker.prefix}/{hosted.name}/{topic}": (hosted.name, topic)
            for hosted in self._served
            for topic in hosted.topics
        }
        # Daemons with one config must collide, and a growing config must keep its session.
        names = encode([self._broker.prefix, *sorted(config.names)]).encode()
        own_id = store.remember("client id", f"streamsel-{hashlib.sha256(names).hexdigest()[:12]}")
        self._client_id = self._broker.client_id or own_id
        self._presence = Presence(self._broker, self._client_id)
        self._abandoned: set[str] = set()
        self._names = list(config.names)
        self._stale: dict[str, None] = {}  # whose state is to be published, longest waiting first
        self._events: deque[tuple[int, str, str]] = deque()
        self._clock = 0.0  # seconds of being connected and awake
        self._next_states = 0.0
        self._was_connected = self._stopping = False
        self.states: dict[str, Json] = {}
        self.health = {"connected": False}

    async def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        serving = asyncio.create_task(reconnecting(self._broker, self._session))

        def stop() -> None:
            self._stopping = True
            if not self.health["connected"]:
                serving.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with contextlib.suppress(asyncio.CancelledError):
            await serving
        self._store.commit(self._engine.checkpoint())
        log.info("stopped")

    async def _session(self) -> None:
        if self._stopping:
            return
        presence = self._presence
        if self._was_connected:
            await presence.yield_to_successor()
        will = presence.topic, presence.payload(online=False)
        async with connect(self._broker, self._client_id, persistent=True, will=will) as link:
            self._was_connected = True
            link.publish(presence.topic, presence.payload(online=True), retain=True)
            await link.subscribe(list(self._routes))
            log.info("connected to %s as %s", self._broker.url, self._client_id)
            self.health["connected"] = True
            try:
                await self._serve(link)
            finally:
                self.health["connected"] = False
            self._publish_states(link, len(self._stale))
            link.publish(*will, retain=True)
            await link.drain()

    async def _serve(self, link: Link) -> None:
        hearing = Hearing(link, self._routes, refusals_shown=self._broker.protocol == "5")
        self._events = deque(self._store.unpublished())
        self._stale = dict.fromkeys(self._names)
        for hosted in self._served:
            hosted.restart_timeouts()
            self._retain(link, hosted.retained(time.time()))
        last_tick = time.monotonic()
        busy = False
        while not self._stopping:
            deliveries = await link.receive(_TICK)
            self._commit(link, self._inputs(link, deliveries, hearing), deliveries)
            self._report_refusals(link, hearing)
            busy = busy or bool(deliveries)
            if (passed := time.monotonic() - last_tick) >= _TICK:
                last_tick += passed
                self._clock += min(passed, 1.0)  # a longer step was a suspension
                hearing.check(busy)
                self._tick(link, busy)
                busy = False

    def _inputs(self, link: Link, deliveries: list[Delivery], hearing: Hearing) -> list[Input]:
        inputs = []
        for topic, payload, retained, _, _ in deliveries:
            hearing.unheard.discard(topic)
            if topic in self._routes:
                if payload != PROBE:
                    inputs.append(Input(*self._routes[topic], payload, retained))
            elif topic not in self._abandoned:
                log.warning("%s is no longer served: its messages are discarded", topic)
                self._abandoned.add(topic)
                link.unsubscribe(topic)
        for topic, count in link.inbox.dropped.items():
            if topic in self._routes:
                inputs.append(Input(self._routes[topic][0], "dropped", b"%d" % count))
        link.inbox.dropped.clear()
        return inputs

    def _commit(self, link: Link, inputs: list[Input], deliveries: list[Delivery]) -> None:
        prefix = self._broker.prefix
        if inputs:
            output = self._engine.apply(inputs, time.time())
            self._events += self._store.commit(output.writes)
            self._stale.update(dict.fromkeys(message.name for message in inputs))
            self._retain(link, output.retained)
            errors = output.errors if link.unconfirmed < _MOST_UNCONFIRMED else []
            for topic, payload in output.tickets + output.receipts + errors:
                if link.unconfirmed < _MOST_REPLIES and link.unconfirmed_bytes < _MOST_REPLY_BYTES:
                    link.publish(f"{prefix}/{topic}", payload)
        link.acknowledge(deliveries)
        while self._events and link.unconfirmed < _MOST_UNCONFIRMED:
            row, topic, payload = self._events.popleft()
            confirm = functools.partial(self._store.mark_published, row)
            link.publish(f"{prefix}/{topic}", payload, confirm=confirm)

    def _retain(self, link: Link, messages: list[tuple[str, str]]) -> None:
        for topic, payload in messages:
            link.publish(f"{self._broker.prefix}/{topic}", payload, retain=True)

    def _tick(self, link: Link, busy: bool) -> None:
        if not link.inbox:  # an outcome may be waiting in it
            due = (hosted.due(self._clock, time.time()) for hosted in self._served)
            self._commit(link, [action for action in due if action], [])
        if time.monotonic() >= self._next_states and link.unconfirmed < _MOST_UNCONFIRMED:
            started = time.monotonic()
            self._publish_states(link, 50 if busy else 500)
            # Under load, states get no more than a twentieth of the time.
            self._next_states = started + (time.monotonic() - started) * (20 if busy else 1)
        if not busy:
            self._store.commit([])  # which events have been published

    def _publish_states(self, link: Link, most: int) -> None:
        stale = [self._engine.hosted[name] for name in itertools.islice(self._stale, most)]
        self._commit(link, [Input(hosted.name, "review", b"") for hosted in stale], [])
        for hosted in stale:
            del self._stale[hosted.name]
            self.states[hosted.name] = state = hosted.summary()
            link.publish(f"{self._broker.prefix}/{hosted.name}/state", encode(state), retain=True)

    def _report_refusals(self, link: Link, hearing: Hearing) -> None:
        while link.refused:
            topic, reason = link.refused.pop()
            message = f"the broker denied publishing on {topic}: {reason}. Check its ACL"
            if topic in self._routes:  # only a probe, which a strict ACL may well forbid
                hearing.unheard.discard(topic)
            elif topic.split("/")[-2] in ("trials", "receipts"):  # a client chose that name
                log.error(message)
            else:
                raise ServiceError(message)


def serve(config: Config, folder: Path) -> None:
    with contextlib.closing(Store(folder)) as store:
        daemon = Daemon(config, store)
        if config.metrics:
            from streamsel.service.server.metrics import serve_metrics

            serve_metrics(config.metrics, daemon.states, daemon.health)
        gc.freeze()  # or each full collection would walk through all the stored state
        asyncio.run(daemon.run())
