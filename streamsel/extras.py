"""Optional dependencies."""

import contextlib
import json
from collections.abc import Iterator
from importlib import metadata
from urllib.parse import unquote, urlsplit


class MissingExtra(ImportError):
    """An optional dependency is not installed."""


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a failure says how to install it."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"this needs streamsel's {extra!r} extra ({error}). Install it with: {_command(extra)}"
        ) from error


def _command(extra: str) -> str:
    """Names the place that streamsel was installed from, as the name alone is not on PyPI."""
    installs = metadata.distributions(name="streamsel")
    origin = json.loads(next((d.read_text("direct_url.json") for d in installs), None) or "{}")
    if "vcs_info" in origin:
        return f'pip install "streamsel[{extra}] @ git+{origin["url"]}"'
    url = urlsplit(origin.get("url", ""))
    editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
    folder = unquote(url.path) if url.scheme == "file" else "."
    return f'pip install {editable}"{folder}[{extra}]"'
