"""Topic filters: what is valid, and how to cover several with none that overlap."""

from collections.abc import Iterable

from streamsel.checks import brief

_LONGEST = 256


def check_filter(pattern: str) -> str:
    *levels, last = pattern.split("/")
    is_mixed = any(len(level) > 1 and {"+", "#"} & set(level) for level in [*levels, last])
    if is_mixed or "#" in levels or not (0 < len(pattern) <= _LONGEST and pattern.isprintable()):
        raise ValueError(
            f"{brief(pattern)} is no topic filter: + stands for one whole level, and # for all "
            "at the end"
        )
    if pattern.startswith("$share/"):
        raise ValueError("a shared subscription would split each device's readings")
    return pattern


def undotted(topic: str) -> str:
    """As RabbitMQ delivers it."""
    return topic.replace(".", "/")


def without_overlaps(patterns: Iterable[str]) -> list[str]:
    """A broker may deliver a message once for each filter that matches it."""
    kept: list[str] = []
    for pattern in dict.fromkeys(patterns):
        while other := next((each for each in kept if _cover(pattern, each)), None):
            kept.remove(other)
            pattern = _cover(pattern, other) or pattern
        kept.append(pattern)
    return kept


def _cover(first: str, second: str) -> str | None:
    """A filter that matches all that either does. None if no topic matches both."""
    if first.startswith("$") != second.startswith("$"):
        return None  # no wildcard matches such a topic's first level
    ours = first.split("/")
    theirs = second.split("/")
    levels: list[str] = []
    for our, their in zip([*ours, None], [*theirs, None], strict=False):
        if "#" in (our, their):
            return "/".join([*levels, "#"])
        if our is None or their is None:
            return "/".join(levels) if our == their else None
        if our != their and "+" not in (our, their):
            return None
        levels.append(our if our == their else "+")
    return None
