"""Trial ids. Each start of the daemon marks its own, so that a restored backup repeats none."""

from streamsel.checks import brief

Runs = list[tuple[int, str]]  # the first trial of each, and its mark

_MOST_RUNS = 100  # beside those with a trial still open


def with_run(runs: Runs, mark: str, first: int, oldest_open: int) -> Runs:
    runs = [*(run for run in runs if run[0] < first), (first, mark)]
    while len(runs) > _MOST_RUNS and runs[1][0] <= oldest_open:
        del runs[0]
    return runs


def ticket_of(token: str, runs: Runs, number: int) -> str:
    return f"{token}{_mark_of(runs, number)}-{number}"


def number_of(token: str, runs: Runs, ticket: str) -> int | None:
    """None for one of a run that this folder does not know."""
    start, _, digits = ticket.partition("-")
    if not (start.startswith(token) and digits.isdecimal()):
        raise ValueError(f"unknown trial {brief(ticket)}: no such id was issued")
    number = int(digits)
    return number if start == token + _mark_of(runs, number) else None


def _mark_of(runs: Runs, number: int) -> str:
    for first, mark in reversed(runs):  # nearly always the latest
        if first <= number:
            return mark
    return ""
