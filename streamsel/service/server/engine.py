"""The daemon's decisions, with no I/O. What it gives out says what to store and to publish."""

from collections.abc import Callable, Mapping

from streamsel.service.errors import ConfigError
from streamsel.service.protocol import Input
from streamsel.service.server.config import NameConfig, RolloutConfig, SelectorConfig
from streamsel.service.server.hosted import Hosted, Output
from streamsel.service.server.records import Records, Write
from streamsel.service.server.rollouts import HostedRollout
from streamsel.service.server.scorers import HostedScorer
from streamsel.service.server.selectors import HostedSelector

_KINDS: dict[str, type[HostedSelector | HostedScorer | HostedRollout]] = {
    kind.kind: kind for kind in (HostedSelector, HostedScorer, HostedRollout)
}


class Engine:
    def __init__(self, stored: Mapping[str, Records]) -> None:
        self.hosted: dict[str, Hosted] = {
            name: _KINDS[records["setup"][-1]["kind"]].recovered(name, records)
            for name, records in stored.items()
            if "setup" in records
        }

    def configure(self, configs: Mapping[str, NameConfig], new_token: Callable[[], int]) -> None:
        """Store a `checkpoint` next."""
        for name, config in configs.items():
            if name in self.hosted:
                try:
                    self.hosted[name].reconfigure(config)
                except ValueError as error:
                    raise ConfigError(f"{name}: {error}") from None
            elif isinstance(config, SelectorConfig):
                self.hosted[name] = HostedSelector.new(name, config, new_token())
            elif isinstance(config, RolloutConfig):
                self.hosted[name] = HostedRollout.new(name, config, new_token())
            else:
                self.hosted[name] = HostedScorer(name, config, {})

    def apply(self, inputs: list[Input], time: float) -> Output:
        output = Output()
        for message in inputs:
            self.hosted[message.name].handle(message, time, output)
        for name in {message.name: None for message in inputs}:
            self.hosted[name].conclude()
        return output

    def checkpoint(self) -> list[Write]:
        """For the start and the stop, when nobody waits: of every name that has changed."""
        return [write for hosted in self.hosted.values() for write in hosted.writes(unhurried=True)]
