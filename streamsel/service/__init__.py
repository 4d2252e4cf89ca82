"""The daemon, and the client that talks to it."""

from streamsel.service.broker import Broker
from streamsel.service.errors import ServiceError
from streamsel.service.publisher import Publisher
from streamsel.service.worker import work

__all__ = ["Broker", "Publisher", "ServiceError", "work"]
