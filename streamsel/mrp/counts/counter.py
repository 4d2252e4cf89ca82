"""Takes observations in: checks each at once, buffers it, and counts in batches."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamsel import checks
from streamsel.arrays import Array
from streamsel.frames import LARGEST_REWARD, Frame
from streamsel.mrp import unnamed
from streamsel.mrp.counts.folds import groups_of
from streamsel.mrp.counts.trajectories import Trajectories
from streamsel.mrp.counts.window import Settings, Window
from streamsel.mrp.mappings.features import FeatureMapping
from streamsel.mrp.mappings.history import History
from streamsel.mrp.order import time_order
from streamsel.mrp.reader import Reader, Readings, StateMapping, fields_of
from streamsel.mrp.states import from_json, to_json
from streamsel.snapshots import Json

_BUFFER = 65_536
_SMALLEST_BATCH = 16_384
_BATCH_A_MAPPING = 32_768  # small batches stay in the cache, but each has a cost for every mapping
_LARGEST_BATCH = 131_072
_MOST_WINDOWS = 17
_MOST_LOOKAHEAD = 100
_LEAST_HALF_LIFE = 1
_ENOUGH_TO_MISS = 30  # observations without a field, before it is named


class Counter:
    """The owner of a scorer's statistics.

    Each time mappings are added, a new window opens for all of them, so that the newcomers have
    something to be compared with.
    """

    def __init__(
        self,
        mappings: Mapping[str, StateMapping],
        lookahead: int,
        max_states: int,
        max_trajectories: int,
        half_life: float | None,
    ) -> None:
        if not isinstance(mappings, Mapping) or not mappings:
            raise ValueError("mappings must be a dict of names and functions, with at least one")
        for name, mapping in mappings.items():
            _check_mapping(name, mapping)
        self.mappings = dict(mappings)
        checks.whole("lookahead", lookahead, least=0)
        checks.within("lookahead", lookahead, 0, _MOST_LOOKAHEAD)
        if half_life is not None:
            half_life = checks.within("half_life", half_life, _LEAST_HALF_LIFE, 1e18)
        self.settings = Settings(lookahead, checks.whole("max_states", max_states), half_life)
        self.trajectories = Trajectories(checks.whole("max_trajectories", max_trajectories))
        self.reader = Reader(self.mappings)
        self.windows = [Window(self.mappings, self.settings)]
        self._history = History()
        self._rewards: list[float] = []
        self._slots: list[int] = []

    @property
    def observations(self) -> int:
        return self.windows[0].earlier + self.windows[0].observations + len(self._rewards)

    @property
    def _fields(self) -> set[str]:
        return {*self.reader.number_fields, *self.reader.label_fields}

    def update(self, observation: Any, reward: float, trajectory: Hashable) -> None:
        slot = self.trajectories.slots.get(trajectory)
        if slot is None:
            self._check_trajectories([trajectory])
        try:
            if type(reward) is not float or not -LARGEST_REWARD <= reward <= LARGEST_REWARD:
                reward = checks.within("reward", reward, -LARGEST_REWARD, LARGEST_REWARD)
            self.reader.read(observation)
        except ValueError:
            self.skip(trajectory)
            raise
        self._slots.append(self.trajectories.slot(trajectory) if slot is None else slot)
        self._rewards.append(reward)
        if len(self._rewards) == _BUFFER:
            self.flush()

    def update_many(
        self, observations: Any, rewards: Any, trajectories: Any, ends: Any, time: Any
    ) -> None:
        self.flush()
        frame = Frame(observations)
        rewards = frame.rewards(rewards)
        of_row, keys = frame.trajectories(trajectories, len(rewards))
        self._check_trajectories(keys)
        if time is None:
            is_first_table = isinstance(trajectories, str) and not self.observations
            time = unnamed.clock(frame, of_row, warns=is_first_table)
        order = time_order(frame, time, len(rewards))
        last_rows = [] if ends is None else frame.last_rows(ends, of_row, order)
        readings = self.reader.read_many(frame, len(rewards))
        of_row = of_row[order]
        if len(rewards):
            slots = self._slots_of(keys)[of_row]
            groups = self.trajectories.groups(slots)
            if trajectories is None and (found := unnamed.units(frame, len(rewards), self._fields)):
                _, units = found
                groups = groups_of(list(units.levels))[units.codes[order]]
            self._count(readings.at(order), rewards[order], slots, groups)
        first = self.observations - len(rewards)
        for row in last_rows:
            self.trajectories.close(keys[of_row[row]], first + row + 1)

    def end(self, trajectory: Hashable) -> None:
        self.trajectories.close(trajectory, self.observations)

    def let_go(self, trajectory: Hashable) -> None:
        """Free its memory, and count no ending."""
        self.trajectories.close(trajectory)
        if len(self.trajectories.closed) >= _BUFFER:
            self.flush()

    def skip(self, trajectory: Hashable) -> None:
        """The trajectory goes on in a new slot, which knows no earlier state."""
        if (slot := self.trajectories.slots.get(trajectory)) is None:
            return
        if self.reader.pasts or len(self.trajectories.closed) >= _BUFFER:
            self.flush()
        self.trajectories.close(trajectory)
        self._history.skip(slot, self.trajectories.slot(trajectory))

    def past(self, trajectory: Hashable) -> dict[str, Any]:
        self.flush()
        slot = self.trajectories.slots.get(trajectory)
        return {
            name: self._history.of(name, past, slot) for name, past in self.reader.pasts.items()
        }

    def never_seen(self) -> list[str]:
        """Each field is judged by the first window that read it, which has seen the most."""
        self.flush()
        found: set[str] = set()
        earlier: set[str] = set()
        for window in self.windows:
            if window.observations >= _ENOUGH_TO_MISS:
                found |= (window.absent & self._fields) - earlier
            if window is not self.windows[-1]:
                earlier.update(*(fields_of(self.mappings[name]) for name in window.names))
        return sorted(found)

    def add(self, name: str, mapping: StateMapping) -> None:
        _check_mapping(name, mapping)
        if name in self.mappings:
            raise ValueError(f"there already is a mapping named {name!r}")
        self.remap(self.mappings | {name: mapping})

    def remap(self, mappings: Mapping[str, StateMapping], renewed: Collection[str] = ()) -> None:
        """Go on with these. Those that are new, changed or `renewed` start from now."""
        reader = Reader(mappings)
        self.flush()
        observations = self.observations
        same = {n for n, m in mappings.items() if self.mappings.get(n) == m and n not in renewed}
        windows: list[Window] = []
        for window in self.windows:
            names = [name for name in window.names if name in same]
            covered = len(windows[-1].names) if windows else 0
            if window.observations and len(names) > covered:
                window.keep_only(names)
                windows.append(window)
        if not windows or len(windows[-1].names) < len(mappings):
            windows.append(Window(mappings, self.settings))
        if len(windows) > _MOST_WINDOWS:
            del windows[_least_missed(windows)]
        windows[0].earlier = observations - windows[0].observations
        self._history.keep_only(reader.pasts)
        self.reader = reader
        self.mappings = dict(mappings)  # another thread may be reading the old
        self.windows = windows

    def limit_states(self, max_states: int) -> None:
        self.settings = self.settings._replace(max_states=checks.whole("max_states", max_states))
        for window in self.windows:
            window.settings = self.settings

    def absorb(self, other: "Counter") -> None:
        """Add the other's observations."""
        if self.settings.lookahead != other.settings.lookahead:
            raise ValueError("scorers with different lookaheads cannot be merged")
        if self.settings.half_life != other.settings.half_life:
            raise ValueError("scorers with different half-lives cannot be merged")
        if self.specs() != other.specs():
            raise ValueError("scorers with different mappings cannot be merged")
        if [set(w.names) for w in self.windows] != [set(w.names) for w in other.windows]:
            raise ValueError("scorers whose mappings were added differently cannot be merged")
        other.flush()
        self.flush()
        keys = other.trajectories.slots
        self.trajectories.make_room(keys)
        # Shards that share no trajectory are taken to be of the same time.
        is_beside = not self.settings.half_life and self.trajectories.slots.keys().isdisjoint(keys)
        theirs = other._slots_of(keys)
        ours = self._slots_of(keys)
        for window, others in zip(self.windows, other.windows, strict=True):
            window.absorb(others, theirs, ours, is_beside)
        self._history.take(other._history, theirs.tolist(), ours.tolist())

    def specs(self) -> dict[str, str | None]:
        """What can be compared of each mapping: of a plain function, nothing."""
        return {
            n: repr(m) if isinstance(m, FeatureMapping) else None for n, m in self.mappings.items()
        }

    def _slots_of(self, keys: Iterable[Hashable]) -> Array:
        return np.array([self.trajectories.slot(key) for key in keys], dtype=np.intp)

    def _check_trajectories(self, keys: list[Any]) -> None:
        if self.settings.lookahead and keys == [None]:
            raise ValueError("lookahead needs the trajectory of every observation")
        if any(key != key for key in keys):
            raise ValueError("a trajectory cannot be NaN")
        self.trajectories.make_room(keys)

    def flush(self) -> None:
        if self._rewards:
            rewards = np.array(self._rewards, float)
            slots = np.array(self._slots, np.intp)
            self._rewards.clear()
            self._slots.clear()
            groups = self.trajectories.groups(slots)
            self._count(self.reader.take(len(rewards)), rewards, slots, groups)
        if self.trajectories.closed:
            slots, times = self.trajectories.recycle()
            endings = np.where(np.isnan(times), 0, self.settings.weights(self.observations - times))
            for window in self.windows:
                window.close(slots, endings)
            self._history.forget(slots.tolist())

    def _count(self, readings: Readings, rewards: Array, slots: Array, groups: Array) -> None:
        largest = min(_BATCH_A_MAPPING * (1 + len(self.mappings) // 3), _LARGEST_BATCH)
        start = 0
        while start < len(rewards):
            # Limits are checked between batches. Small ones at first keep the overshoot small.
            size = min(max(self.windows[-1].observations, _SMALLEST_BATCH), largest)
            rows = slice(start, min(start + size, len(rewards)))
            bundles = self.reader.bundles(
                readings.at(rows), rewards[rows], slots[rows], self._history
            )
            for window in self.windows:
                window.add(bundles, rewards[rows], slots[rows], groups[rows])
            start = rows.stop

    def dump_windows(self) -> list[Json]:
        """All but the trajectories."""
        self.flush()
        return [window.dump() for window in self.windows]

    def load_windows(self, saved: list[Json]) -> None:
        self.windows = [Window(each["names"], self.settings) for each in saved]
        for window, each in zip(self.windows, saved, strict=True):
            window.load(each)

    def dump_trajectories(self, keys: Collection[Hashable]) -> Json:
        """Where these trajectories stand, or that they have ended."""
        self.flush()
        slots = self.trajectories.slots
        still_open = [key for key in keys if key in slots]
        open_slots = self._slots_of(still_open)
        return {
            "open": [to_json(key) for key in still_open],
            "ended": [to_json(key) for key in keys if key not in slots],
            "windows": [window.dump_recent(open_slots) for window in self.windows],
            "history": self._history.dump(open_slots.tolist()),
        }

    def load_trajectories(self, saved: Json) -> None:
        for key in saved["ended"]:
            self.trajectories.close(from_json(key))
        self.flush()
        slots = self._slots_of(map(from_json, saved["open"]))
        self._history.load(slots.tolist(), saved["history"])
        # Windows that opened later have not met these trajectories.
        for window, recent in zip(self.windows, saved["windows"], strict=False):
            window.load_recent(slots, recent)


def _least_missed(windows: list[Window]) -> int:
    """The place of the one whose newcomers lose the least by starting with the next."""
    places = range(1, len(windows) - 1)
    return max(places, key=lambda p: windows[p + 1].observations / windows[p].observations)


def _check_mapping(name: object, mapping: object) -> None:
    if not isinstance(name, str) or not callable(mapping):
        raise ValueError(f"mapping {name!r} needs a text name and a function or Grid")
