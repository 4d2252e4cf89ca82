"""How a test ends."""

from enum import StrEnum


class Verdict(StrEnum):
    """The end of a test. A test that is still running has the verdict None."""

    ACCEPT = "accept"
    REJECT = "reject"
