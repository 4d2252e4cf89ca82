"""Trial ids. Each start of the daemon marks its own, so that a restored backup repeats none."""

import bisect

from streamsel.checks import brief

Runs = list[tuple[int, str]]  # the first trial of each, and its mark

_MOST_RUNS = 100  # beside those with a trial still open


def with_run(runs: Runs, mark: str, first: int, oldest_open: int) -> Runs:
    runs = [*(run for run in runs if run[0] < first), (first, mark)]
    while len(runs) > _MOST_RUNS and runs[1][0] <= oldest_open:
        del runs[0]
    return runs


def ticket_of(token: str, runs: Runs, number: int) -> str:
    place = bisect.bisect_right(runs, number, key=lambda run: run[0])
    return f"{token}{runs[place - 1][1] if place else ''}-{number}"


def number_of(token: str, runs: Runs, ticket: str) -> int | None:
    """None for one of a run that this folder does not know."""
    start, _, digits = ticket.partition("-")
    if not (start.startswith(token) and digits.isdecimal()):
        raise ValueError(f"unknown trial {brief(ticket)}: no such id was issued")
    return int(digits) if ticket == ticket_of(token, runs, int(digits)) else None
