"""Messages that have been read from the socket and not yet handled."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from streamsel.service.protocol import MAX_PAYLOAD

MAX_MESSAGES = 100_000
MAX_BYTES = 2**25
_BATCH_MESSAGES = 1000
_BATCH_BYTES = 2**18


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    qos: int
    mid: int


class Inbox:
    """When it is full, QoS 0 messages are dropped and counted, and QoS 1 ones ask for a pause."""

    def __init__(self) -> None:
        self._queue: deque[Delivery] = deque()
        self._bytes = 0
        self.dropped: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._queue)

    def __iter__(self) -> Iterator[Delivery]:
        return iter(self._queue)

    def put(self, topic: str, payload: bytes, retained: bool, qos: int, mid: int) -> bool:
        """Whether to go on reading."""
        full = len(self._queue) >= MAX_MESSAGES or self._bytes >= MAX_BYTES
        if full and not qos:
            self.dropped[topic] += 1
            return True
        payload = payload[: MAX_PAYLOAD + 1]  # enough to refuse it by
        self._queue.append(Delivery(topic, payload, retained, qos, mid))
        self._bytes += len(payload)
        return not full

    def take(self) -> list[Delivery]:
        batch: list[Delivery] = []
        floor = self._bytes - _BATCH_BYTES
        while self._queue and len(batch) < _BATCH_MESSAGES and self._bytes > floor:
            batch.append(self._queue.popleft())
            self._bytes -= len(batch[-1].payload)
        return batch
