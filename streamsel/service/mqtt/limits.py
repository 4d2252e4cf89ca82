"""What a broker allows: as its CONNACK says, or as its refusals have shown."""

import math
from dataclasses import dataclass
from typing import Any

from streamsel.service.protocol import MAX_PAYLOAD

_MOST_IN_FLIGHT = 20
_PACKET_OVERHEAD = 16  # bytes, beside the topic and the payload
_SURELY_FITS = 1024
_LOSSES_TO_GUESS = 2


@dataclass
class Limits:
    """They outlast a connection, since the last will is given before the broker has spoken."""

    retain: bool = True
    qos: int = 1
    wildcards: bool = True
    in_flight: int = _MOST_IN_FLIGHT
    packet: float = math.inf
    _largest_taken: int = _SURELY_FITS
    _losses: int = 0

    def announce(self, properties: Any, wants_retain: bool) -> None:
        """Of MQTT 5. What is not announced is allowed."""
        self.retain = wants_retain and bool(getattr(properties, "RetainAvailable", 1))
        self.qos = min(getattr(properties, "MaximumQoS", 1), 1)
        self.wildcards = bool(getattr(properties, "WildcardSubscriptionAvailable", 1))
        self.in_flight = min(getattr(properties, "ReceiveMaximum", 65_535), _MOST_IN_FLIGHT)
        self.packet = getattr(properties, "MaximumPacketSize", math.inf)

    def room(self, topic: str) -> int:
        """The largest payload on it."""
        return int(min(self.packet - size_of(topic, ""), MAX_PAYLOAD))

    def note_taken(self, size: int) -> None:
        if size > self._largest_taken:
            self._largest_taken = size
            self._losses = 0

    def guess_packet(self, size: int) -> bool:
        """MQTT 3.1.1 has no way to announce a limit. The broker hung up with `size` under way."""
        if size <= self._largest_taken:
            return False
        self._losses += 1
        if self._losses >= _LOSSES_TO_GUESS:
            self.packet = max(size * 2 // 3, self._largest_taken)
        return self._losses >= _LOSSES_TO_GUESS


def size_of(topic: str, payload: str) -> int:
    """Of its packet. Payloads are ASCII."""
    return len(topic.encode()) + len(payload) + _PACKET_OVERHEAD
