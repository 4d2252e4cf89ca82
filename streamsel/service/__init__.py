"""The daemon, and the client that talks to it."""

from streamsel.service.client.publisher import Publisher
from streamsel.service.client.router import Router
from streamsel.service.client.worker import work
from streamsel.service.errors import ServiceError
from streamsel.service.mqtt.broker import Broker

__all__ = ["Broker", "Publisher", "Router", "ServiceError", "work"]
