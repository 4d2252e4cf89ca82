"""Sends observations, or outcomes that nobody asked for, so that each counts exactly once."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

from streamsel.service.client.sender import Sender
from streamsel.service.mqtt.broker import Broker

Topic: TypeAlias = Literal["observations", "outcomes", "candidates", "orders"]

_MOST_WAITING = 100_000


class Publisher(Sender):
    """Sends items to the daemon, so that each counts once and in order. Use it in `async with`.

    Parameters
    ----------
    broker
        A url or a `Broker`.
    name
        Of the scorer, selector or rollout.
    topic
        What the items are.

    Attributes
    ----------
    refused
        The number and reason of each of the latest items that the daemon found invalid.

    Examples
    --------
    >>> async def send_readings():
    ...     async with Publisher(url, "rooms") as publisher:
    ...         await publisher.send({"light": 1, "kwh": 0.4})
    ...         await publisher.send({"light": 0})
    ...     return list(publisher.refused)
    >>> asyncio.run(send_readings())
    [(2, "the reward 'kwh' is missing")]
    """

    def __init__(
        self,
        broker: Broker | str,
        name: str,
        topic: Topic = "observations",
    ) -> None:
        if topic not in get_args(Topic):
            raise ValueError(f"topic must be one of {', '.join(get_args(Topic))}, not {topic!r}")
        super().__init__(broker, name, topic)

    async def send(self, item: Mapping[str, Any]) -> None:
        """Queue one item. It waits only while 100,000 others have no receipt."""
        await self._until(lambda: len(self._waiting) < _MOST_WAITING)
        if self._task and self._task.done():
            self._task.result()
        self._queue(item)
        if len(self._waiting) % 100 == 1:
            await asyncio.sleep(0)  # a tight loop of sends must not starve the connection
