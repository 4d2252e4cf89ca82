"""What the commands say of a selector or a scorer, apart from where it is shown."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from streamsel.snapshots import Json

_TROUBLES = ("refused", "dropped", "missing", "lost")


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


class Section(NamedTuple):
    title: str
    lines: list[str]
    tables: list[Table]


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def cell(value: object) -> str:
    """A value as tables show it."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    if type(value) is int:
        return f"{value:,}"
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def selector(title: str, state: Json) -> Section:
    stage = (
        "done" if state["done"] else "waiting for a challenger" if state["waiting"] else "running"
    )
    budget = "" if state["budget"] is None else f" of {state['budget']:,}"
    lines = [f"Champion: {cell(state['champion'])}"]
    if state.get("loss") is not None:
        lines.append(f"Loss: {estimate(state['loss'], state['interval'])}")
    lines.append(f"Trials: {state['spent']:,}{budget}, {stage} ({state['strategy']})")
    standings = [list(standing.values()) for standing in state.get("standings", [])]
    tables = [Table("In the running", ["Candidate", "Role", "Trials", "Loss"], standings)]
    return Section(title, lines + _troubles(state), [*tables, promotions(state["promotions"])])


def estimate(value: float, interval: Sequence[float]) -> str:
    return f"{value:.4g} (95%: {interval[0]:.4g} to {interval[1]:.4g})"


def promotions(events: list[Json]) -> Table:
    headings = [
        "Time (UTC)",
        "At trial",
        "Promoted",
        "Replaced",
        "Test",
        "Length",
        "Loss",
        "Against",
    ]
    rows = [
        [
            f"{datetime.fromtimestamp(event['time'], UTC):%Y-%m-%d %H:%M:%S}",
            *(event[key] for key in ("spent", "candidate", "previous")),
            *(event["evidence"][key] for key in ("test", "trials", "loss", "champion_loss")),
        ]
        for event in events
    ]
    return Table("Promotions", headings, rows)


def scorer(title: str, state: Json) -> Section:
    lines = [f"Best mapping: {cell(state['best'])}", f"Observations: {state['observations']:,}"]
    lines += [f"Set aside: {name} ({reason})" for name, reason in state["set_aside"].items()]
    ranked = sorted(state["scores"].items(), key=lambda item: item[1]["score"])
    rows = [[name, s["states"], s["mse"], s["penalty"], s["score"]] for name, s in ranked]
    table = Table("Scores", ["Mapping", "States", "mse", "Penalty", "Score"], rows)
    return Section(title, lines + _troubles(state), [table])


def _troubles(state: Json) -> list[str]:
    return [f"{key.capitalize()}: {state[key]:,}" for key in _TROUBLES if state.get(key)]
