"""Loads the river estimators that version 0.1.0 pickled.

Their parts are read as plain attributes, and put into an estimator of today. The models keep what
they have learned. Their recent records and an open duel start again.
"""

import pickle
from collections.abc import Callable
from typing import IO, Any

_SETTINGS = ("champion", "metric", "challengers", "budget", "grace", "opening", "alpha", "drift")


def load_estimator(file: IO[bytes]) -> Any:
    """`pickle.load`, for a file of version 0.1.0 that holds a champion estimator anywhere in it.

    Like `pickle.load` it runs code from the file, so give it only files that you trust.

    Parameters
    ----------
    file
        Open for reading bytes. What it gives can be saved and loaded with plain `pickle` again.

    Examples
    --------
    All else in the file comes back as it was.

    >>> import io
    >>> load_estimator(io.BytesIO(pickle.dumps({"rows": 900})))
    {'rows': 900}
    """
    return _Unpickler(file).load()


class _Part:
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "streamsel.river.estimators":
            return _upgrading(super().find_class(module, name), _upgrade_estimator)
        if (module, name) == ("streamsel.selection.events", "Evidence"):
            return _upgrading(super().find_class(module, name), _upgrade_evidence)
        is_part = module.startswith(("streamsel.river.", "streamsel.sequential.duel"))
        return _Part if is_part else super().find_class(module, name)


def _upgrading(kind: type, upgrade: Callable[[Any, Any], None]) -> type:
    """A subclass whose instances become `kind` as they get their state."""

    def set_state(instance: object, state: Any) -> None:
        object.__setattr__(instance, "__class__", kind)
        upgrade(instance, state)

    return type(kind)(kind.__name__, (kind,), {"__slots__": (), "__setstate__": set_state})


def _upgrade_evidence(evidence: Any, fields: list[Any]) -> None:
    evidence.__init__(*fields)


def _upgrade_estimator(estimator: Any, state: dict[str, Any]) -> None:
    estimator.__init__(state["models"], **{name: state[name] for name in _SETTINGS})
    estimator._unlearned = state["_unlearned"]
    old = state["_contest"]
    selection = estimator._selection
    measure = selection._measure
    fresh = selection.champion

    def candidate(entrant: Any) -> Any:
        made = type(fresh)(entrant.name, entrant.model, measure.new_record(), entrant.age)
        for name in ("stint", "rests", "wakes_at", "was_champion"):
            setattr(made, name, getattr(entrant, name))
        return made

    selection.champion = candidate(old.champion)
    selection.history = old.history
    selection.updates = old.updates
    selection.labels = old._rows
    selection.duels.opened = old._duels
    selection.duels.alpha_spent = state["alpha"] * old._duels / (old._duels + 1)
    if selection._opening is not None:
        selection._opening = max(selection._opening - old._rows, 0)
    challengers = selection.challengers
    # A champion that was listed too had a second place in the running.
    others = [*old._shadow.training, *old._shadow.resting]
    models = {id(old.champion.model)}
    for entrant in others:
        if id(entrant.model) not in models:
            models.add(id(entrant.model))
            is_training = any(entrant is each for each in old._shadow.training)
            (challengers.training if is_training else challengers.resting).append(
                candidate(entrant)
            )
    drawn = old._shadow._drawn
    is_listed = not callable(state["models"])
    challengers.drawn = sum(place < drawn for place in challengers._places) if is_listed else drawn
