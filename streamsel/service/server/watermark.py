"""The time up to which all of a rollout's routers have reported. Only before it is silence sure.

A router that is cut off holds its outcomes. Were its visits to expire meanwhile, the candidate
that converts sooner would look better.
"""

_LEAST_PATIENCE = 600.0  # seconds, for a router that is quiet while others report
_PATIENCE_IN_WAITS = 2
_BETWEEN_REPORTS = 60.0  # seconds at most, since an idle router tells the time
_MOST_ROUTERS = 1000


class Watermark:
    def __init__(self, wait: float | None, times: dict[str, float]) -> None:
        self._patience = max(_LEAST_PATIENCE, _PATIENCE_IN_WAITS * (wait or 0))
        self.times = dict(times)  # by source, of those that have not said goodbye
        self._clock = 0.0  # it runs only while the daemon is connected and some router reports
        self._last_tick: float | None = None
        self._runs_until = 0.0
        self._heard: dict[str, float] = {}  # on that clock

    def after(self, source: str, time: float) -> float:
        """The watermark, now that a source has reported up to `time`."""
        self.times[source] = max(self.times.pop(source, time), time)
        self._heard.pop(source, None)
        self._runs_until = self._clock + _BETWEEN_REPORTS
        first = next(iter(self.times))  # which has been quiet the longest
        quiet = self._clock - self._heard.get(first, self._clock)
        if quiet > self._patience or len(self.times) > _MOST_ROUTERS:
            self.forget(first)
        return min(self.times.values())

    def tick(self, clock: float) -> None:
        if self._last_tick is not None:
            self._clock = min(self._clock + clock - self._last_tick, self._runs_until)
        self._last_tick = clock
        for source in self.times.keys() - self._heard.keys():
            self._heard[source] = self._clock

    def forget(self, source: str) -> None:
        self.times.pop(source, None)
        self._heard.pop(source, None)
