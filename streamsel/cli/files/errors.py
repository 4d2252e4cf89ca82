"""The error that ends a command with a message and exit code 2."""

import click

from streamsel.cli.output.views import printable


class BadInput(click.ClickException):
    """The user's file or options are at fault."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
