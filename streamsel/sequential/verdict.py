"""How a test ends."""

from enum import StrEnum


class Verdict(StrEnum):
    """The end of a test. A test that is still running has the verdict None.

    Attributes
    ----------
    ACCEPT
        The candidate passed.
    REJECT
        It did not.

    Examples
    --------
    >>> from streamsel import FixedLength
    >>> FixedLength(p0=0.1, p1=0.9, n=1, threshold=0.5).update(failed=True) is Verdict.REJECT
    True
    """

    ACCEPT = "accept"
    REJECT = "reject"
