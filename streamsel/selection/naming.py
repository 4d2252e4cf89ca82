"""How a candidate is recognised: in a snapshot, and when an outcome names it."""

import json
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from streamsel.checks import brief
from streamsel.snapshots import Json, SnapshotError

Key: TypeAlias = Callable[[Any], Any] | None


def is_json(value: object) -> bool:
    """Whether `value` comes back from JSON as it is. A tuple does not."""
    if isinstance(value, float):
        return math.isfinite(value)
    if type(value) is list:
        return all(map(is_json, value))
    if type(value) is dict:
        return all(type(name) is str and is_json(item) for name, item in value.items())
    return value is None or type(value) in (bool, int, str)


def label(candidate: object, key: Key) -> Json:
    """What a snapshot holds of a candidate."""
    if is_json(candidate):
        return {"value": candidate}
    if key is None:
        raise SnapshotError(
            f"candidate {brief(candidate)} is not a JSON value: "
            "give key=, a function from a candidate to its name"
        )
    name = key(candidate)
    try:
        return {"key": json.loads(json.dumps(name, allow_nan=False))}
    except (TypeError, ValueError) as error:
        raise SnapshotError(f"key must give a JSON value, not {brief(name)}") from error


def token(candidate: object, key: Key) -> Hashable:
    """Equal for candidates that are the same: by key, else by value, else by identity."""
    if type(candidate) is str:
        return candidate
    if key is not None and (isinstance(candidate, dict | list) or not is_json(candidate)):
        candidate = key(candidate)
    try:
        hash(candidate)
    except TypeError:
        return (
            token,
            json.dumps(candidate, sort_keys=True) if is_json(candidate) else id(candidate),
        )
    return candidate
