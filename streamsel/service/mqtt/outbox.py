"""Messages that the broker has not taken yet. They go out no faster than it allows."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from streamsel.service.mqtt.limits import Limits, size_of

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5.0


@dataclass(eq=False, slots=True)
class Outgoing:
    topic: str
    payload: str
    retain: bool
    confirm: Callable[[], object] | None


class Outbox:
    def __init__(self, limits: Limits, send: Callable[[Outgoing], int]) -> None:
        """`send` gives the packet's id."""
        self._limits = limits
        self._send = send
        self._queue: deque[Outgoing] = deque()
        self._in_flight: dict[int, Outgoing] = {}
        self._put_off: list[Outgoing] = []
        self._newest: dict[str, Outgoing] = {}  # on each retained topic
        self._pause = 0.0
        self._resume_at = 0.0
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._queue) + len(self._in_flight) + len(self._put_off)

    @property
    def largest_in_flight(self) -> int:
        return max((size_of(m.topic, m.payload) for m in self._in_flight.values()), default=0)

    def put(self, message: Outgoing) -> None:
        if message.retain:
            self._newest[message.topic] = message
        self._queue.append(message)
        self.bytes += len(message.payload)
        self.send_due()

    def send_due(self) -> None:
        if self._put_off:
            if self._in_flight or time.monotonic() < self._resume_at:
                return
            self._queue.extendleft(reversed(self._put_off))
            self._put_off = []
        while self._queue and len(self._in_flight) < self._limits.in_flight:
            message = self._queue.popleft()
            if message.retain and self._newest.get(message.topic) is not message:
                self._drop(message)  # it must not replace a later one
            else:
                self._in_flight[self._send(message)] = message

    def settle(self, packet: int, is_taken: bool) -> Outgoing:
        """The broker has taken it, or never will."""
        message = self._in_flight.pop(packet)
        self._drop(message)
        if is_taken:
            self._pause = 0.0
            self._limits.note_taken(size_of(message.topic, message.payload))
            if message.confirm:
                message.confirm()
        self.send_due()
        return message

    def put_off(self, packet: int) -> None:
        """The broker cannot take it now. All others wait with it."""
        if not self._put_off:
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._resume_at = time.monotonic() + self._pause
        self._put_off.append(self._in_flight.pop(packet))

    def _drop(self, message: Outgoing) -> None:
        self.bytes -= len(message.payload)
        if self._newest.get(message.topic) is message:
            del self._newest[message.topic]
