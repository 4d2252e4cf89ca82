"""The `streamsel` command."""

from streamsel.cli.main import main

__all__ = ["main"]
