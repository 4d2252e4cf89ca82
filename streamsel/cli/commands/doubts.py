"""What `streamsel score` cannot know of a log's order and endings, and which option settles it."""

import numpy as np

from streamsel import Model
from streamsel.cli.files.errors import BadInput
from streamsel.cli.files.fields import clock_field
from streamsel.cli.files.step_log import NEWEST_FIRST, StepLog

_OUT_OF_ORDER = 0.05  # the share of steps back in time, for dates
_MATTERS = 0.1  # a change of the values
_MOSTLY = 0.2  # of the observations


def settle_order(log: StepLog, clocks: dict[str, bool], order_matters: bool) -> list[str]:
    """Gives notes. Dates that run forwards in each trajectory also order them among each other."""
    doubtful = []
    notes = []
    for name, is_dated in clocks.items():
        changes = log.changes(clock_field(name))
        if is_within_a_moment := not changes.any():
            changes = log.changes(clock_field(name), across=True)
        back = np.count_nonzero(changes < 0)
        moves = back + np.count_nonzero(changes > 0)
        is_telling = is_dated and not is_within_a_moment  # numbers may be durations, or go round
        if back > (_OUT_OF_ORDER if is_telling else NEWEST_FIRST) * moves:
            doubtful.append(name)
        elif is_telling and moves:
            is_sorted = not (log.changes(clock_field(name), across=True) < 0).any()
            if is_sorted or not (changes >= 0).all():
                return []
            log.sort(clock_field(name))
            return [f"the rows of all trajectories were put in the order of {name!r}"]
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


def check_endings(model: Model, ended: Model, discount: float, horizon: int | None) -> list[str]:
    """`ended` is the same model, had every trajectory ended with its last row."""
    ours, theirs = (each.expected_values(discount, horizon) for each in (model, ended))
    scale = model.counts @ np.abs(ours)
    if model.counts @ np.abs(ours - theirs) <= _MATTERS * scale:
        return []
    means = [model.counts @ values / model.counts.sum() for values in (ours, theirs)]
    advice = (
        f"the values average {means[0]:.4g} if the trajectories that are still open go on, and "
        f"{means[1]:.4g} if they have ended: say which with --ended none or --ended all"
    )
    unsure, unsure_if_ended = (m.counts @ m.unsure(discount, horizon) for m in (model, ended))
    if unsure - unsure_if_ended >= _MOSTLY * model.counts.sum():
        raise BadInput(f"nothing shows what follows some states, and {advice}")
    return [advice]
