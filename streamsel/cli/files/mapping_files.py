"""Mappings in TOML: read from a config, and written so that the daemon can take them."""

import json
from pathlib import Path
from typing import Any

import click
import msgspec

from streamsel import Tree
from streamsel.service.errors import ConfigError
from streamsel.service.server import config


def load(path: Path, name: str | None, given: dict[str, Any]) -> config.ScorerConfig:
    """A daemon's config, or just one scorer's keys. Options in `given` come first."""
    table = config.read_toml(path)
    place = str(path)
    if "scorers" in table:
        scorers = table["scorers"] if isinstance(table["scorers"], dict) else {}
        if name is None and len(scorers) == 1:
            [name] = scorers
        if name not in scorers:
            raise click.UsageError(f"choose one of the scorers {list(scorers)} with --scorer")
        table = scorers[name]
        place = f"scorers.{name}"
    if not isinstance(table, dict):
        raise ConfigError(f"{place} must be a table")
    return config.parse_scorer(table | given, place)


def save(path: Path, mappings: dict[str, Any], settings: config.ScorerConfig) -> None:
    plain = config.ScorerConfig(reward="")
    changed = {
        key: value
        for key, value in msgspec.structs.asdict(settings).items()
        if key not in ("mappings", "trees") and value != getattr(plain, key)
    }
    lines = ["[scorers.discovered]", *(f"{key} = {_toml(value)}" for key, value in changed.items())]
    for name, mapping in mappings.items():
        table = "trees" if isinstance(mapping, Tree) else "mappings"
        lines.append(f"{table}.{_toml(name)} = {_toml(mapping.spec)}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
