"""Checks that the daemon may read its topics.

Under an ACL file, Mosquitto grants every subscription and then withholds the messages.
"""

import time
from collections.abc import Iterable

from streamsel.service.errors import ServiceError
from streamsel.service.mqtt.link import Link, log

PROBE = b"[]"
_PATIENCE = 1.5  # seconds of silence before a probe is given up


class Hearing:
    """Publishes an empty list on each subscribed topic, and checks that it comes back."""

    def __init__(self, link: Link, topics: Iterable[str], refusals_shown: bool) -> None:
        self._link = link
        self._refusals_shown = refusals_shown
        self.unheard = set(topics)
        self._attempts = 0
        self._probe()

    def _probe(self) -> None:
        self._attempts += 1
        for topic in sorted(self.unheard):
            self._link.publish(topic, PROBE.decode())
        self._silent_since = time.monotonic()

    def check(self, busy: bool) -> None:
        """A backlog may hold a probe up or push it out, so only silence counts."""
        if busy or self._link.outbox:
            self._silent_since = time.monotonic()
        elif self.unheard and time.monotonic() - self._silent_since > _PATIENCE:
            if self._attempts < 2:
                self._probe()
                return
            topic, self.unheard = min(self.unheard), set()
            if self._refusals_shown:
                raise ServiceError(f"the broker's ACL denies the subscription to {topic}")
            log.error("the broker's ACL denies the subscription to, or publishing on, %s", topic)
