"""The envelope of every snapshot: its kind, a format version and a checksum."""

import json
import math
import zlib
from collections.abc import Sequence
from typing import Any, TypeAlias

FORMAT = 2

Json: TypeAlias = dict[str, Any]


class SnapshotError(ValueError):
    """A snapshot cannot be made, or does not fit what it is restored on.

    Examples
    --------
    >>> from streamsel import Selector
    >>> saved = Selector(["a"], budget=10).snapshot()
    >>> try:
    ...     Selector.restore(saved, ["b"])
    ... except SnapshotError as error:
    ...     print(error)
    the candidates do not match the snapshot: number 1 was 'a' and is now 'b'
    """


def seal(kind: str, state: Json) -> Json:
    # The round trip leaves plain JSON that shares nothing with the live object.
    text = json.dumps(state, allow_nan=False)
    return {"kind": kind, "format": FORMAT, "checksum": _checksum(text), "state": json.loads(text)}


def unseal(kind: str, snapshot: object) -> Json:
    if not isinstance(snapshot, dict) or snapshot.get("kind") != kind:
        raise SnapshotError(f"this is not a {kind} snapshot, or it is damaged")
    version = snapshot.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise SnapshotError(
            f"the snapshot has format version {version}, newer than the {FORMAT} "
            "that this release reads: upgrade streamsel"
        )
    try:
        text = json.dumps(snapshot["state"])
    except (KeyError, TypeError, ValueError) as error:
        raise SnapshotError("the snapshot is damaged: its state is missing or not JSON") from error
    if type(version) is not int or version < 1 or snapshot.get("checksum") != _checksum(text):
        raise SnapshotError("the snapshot is damaged: its version or checksum does not match")
    state: Json = json.loads(text)
    if version == 1:
        from streamsel.migrations.format1.snapshots import upgraded

        return upgraded(kind, state)
    return state


def finite(interval: Sequence[float] | None) -> list[float | None] | None:
    """JSON has no infinity, which is all that a first outcome with no range can say."""
    return None if interval is None else [end if math.isfinite(end) else None for end in interval]


def fingerprint(*constants: object) -> str:
    """A cache version that changes whenever one of the constants does."""
    return f"{zlib.crc32(repr(constants).encode()):08x}"


def _checksum(text: str) -> int:
    # JSON stores may reorder keys and write 1.0 as 1; neither is damage.
    return zlib.crc32(json.dumps(json.loads(text, parse_int=float), sort_keys=True).encode())
