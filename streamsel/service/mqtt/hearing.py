"""Checks that the daemon may read its topics.

Under an ACL file, Mosquitto grants every subscription and then withholds the messages.
"""

import time
from collections.abc import Iterable

from streamsel.service.mqtt.link import Link

PROBE = b"[]"
_PATIENCE = 1.5  # seconds of silence before a probe is given up


class Hearing:
    """Publishes an empty list on each subscribed topic, and checks that it comes back."""

    def __init__(self, link: Link, topics: Iterable[str]) -> None:
        self._link = link
        self.unheard = set(topics)
        self._attempts = 0
        self._probe()

    def _probe(self) -> None:
        self._attempts += 1
        for topic in sorted(self.unheard):
            self._link.publish(topic, PROBE.decode())
        self._silent_since = time.monotonic()

    def check(self, busy: bool) -> list[str]:
        """Gives the denied topics. A backlog may hold a probe up, so only silence counts."""
        if busy or self._link.outbox:
            self._silent_since = time.monotonic()
        elif self.unheard and time.monotonic() - self._silent_since > _PATIENCE:
            if self._attempts < 2:
                self._probe()
                return []
            denied = sorted(self.unheard)
            self.unheard = set()
            return denied
        return []
