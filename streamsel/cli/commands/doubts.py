"""What `streamsel score` cannot know of a log's order and endings, and which option settles it."""

import numpy as np

from streamsel.cli.files.errors import BadInput
from streamsel.cli.files.fields import clock_field
from streamsel.cli.files.step_log import StepLog
from streamsel.mrp.endings import EndingsDoubt
from streamsel.mrp.order import is_out_of_order, runs_backwards
from streamsel.mrp.unnamed import are_dates, restarts


def settle_order(log: StepLog, clocks: dict[str, bool], order_matters: bool) -> list[str]:
    """Gives notes. Dates that run forwards in each trajectory also order them among each other."""
    doubtful = []
    notes = []
    dated = {n: clocks[n] or are_dates(log.first_steps(clock_field(n))[0]) for n in clocks}
    for name, is_dated in sorted(dated.items(), key=lambda item: not item[1]):
        changes = log.changes(clock_field(name))
        if is_within_a_moment := not changes.any():
            changes = log.changes(clock_field(name), across=True)
        is_telling = is_dated and not is_within_a_moment  # numbers may be durations, or go round
        if runs_backwards(changes) or (is_telling and is_out_of_order(changes)):
            doubtful.append(name)
        elif is_telling and (changes > 0).any():
            is_sorted = not (log.changes(clock_field(name), across=True) < 0).any()
            if is_sorted or not (changes >= 0).all():
                return []
            log.sort(clock_field(name))
            return [f"the rows of all trajectories were put in the order of {name!r}"]
        elif restarts(*log.first_steps(clock_field(name))):
            notes = [f"if all trajectories share the time in {name!r}, give --time {name}"]
        elif is_dated and np.isnan(changes).any() and order_matters:
            notes = [f"the rows are taken to be in time order: --time {name} would make sure"]
    if not doubtful:
        return notes
    advice = (
        f"the rows are not in the order of {doubtful[0]!r}: give --time {doubtful[0]}, "
        f"or --ignore {doubtful[0]} if the file's order is right"
    )
    if order_matters:
        raise BadInput(advice)
    return [advice]


def check_endings(doubt: EndingsDoubt | None) -> list[str]:
    """Gives notes."""
    if doubt is None:
        return []
    advice = (
        f"the values average {doubt.if_open:.4g} if the trajectories that are still open go on, "
        f"and {doubt.if_ended:.4g} if they have ended: say which with --ended none or --ended all"
    )
    if doubt.lacks_evidence:
        raise BadInput(f"nothing shows what follows some states, and {advice}")
    return [advice]
