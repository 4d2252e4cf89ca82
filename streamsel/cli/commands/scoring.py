"""The passes that `streamsel score` makes over a log: to discover, to judge and to count."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamsel import MRPScorer
from streamsel.arrays import Array
from streamsel.cli.files.errors import BadInput
from streamsel.cli.files.step_log import StepLog, Steps
from streamsel.mrp.mappings.features import FeatureMapping
from streamsel.mrp.mappings.proposals import Lots, grown_only, proposals
from streamsel.mrp.mappings.sample import Sample
from streamsel.mrp.mappings.screening import Screened, screen

_MOST_ROWS = 300_000
_MOST_CELLS = 3_000_000


class Discovered(NamedTuple):
    mappings: dict[str, FeatureMapping]
    judge: MRPScorer | None  # of the rows that had no part in finding its mappings
    notes: list[str]


def discover(
    log: StepLog,
    features: list[str],
    labels: Collection[str] | None,
    new_scorer: Callable[[Mapping[str, Any]], MRPScorer],
    seed: int,
) -> Discovered:
    """`labels` are the features known to be categories. None is for the table of periods."""
    size = min(_MOST_ROWS, _MOST_CELLS // (len(log.fields) + 2))
    fitting = min(size / log.rows, 1)
    finding = min(fitting, 0.5)
    lots = Lots(log.rows, log.lengths(), finding, seed)
    whole, half = _samples(log, lots, fitting, finding, size)
    screened = Screened(features, [], []) if labels is None else screen(whole, features, labels)
    ordered, categories, notes = screened
    if half is None or len(half.rewards) == log.rows:
        return Discovered(proposals(whole, [], []), None, [*notes, "there are too few rows"])
    search = grown_only if labels is None else proposals
    mappings = search(half, ordered, categories)
    judge = new_scorer(mappings)
    count(judge, log, lambda steps: lots.of(steps.first, steps.trajectories) >= finding)
    others = "trajectories" if lots.by_trajectory else "stretches of time"
    note = (
        f"the mappings were found on {len(half.rewards):,} rows, and judged on the other {others}"
    )
    if fitting > finding:
        refitted = search(whole, ordered, categories)
        mappings = {name: refitted.get(name, mapping) for name, mapping in mappings.items()}
        note += f"; those shown were then found again on {len(whole.rewards):,}"
    return Discovered(mappings, judge, [*notes, note])


def _samples(
    log: StepLog, lots: Lots, fitting: float, finding: float, size: int
) -> tuple[Sample, Sample | None]:
    parts = []
    drawn = []
    for steps in log.steps():
        of_row = lots.of(steps.first, steps.trajectories)
        parts.append(steps.only(of_row < fitting))
        drawn.append(of_row[of_row < fitting])
        if sum(map(len, drawn)) > 2 * size:  # a long trajectory was drawn
            break
    codes: dict[Any, int] = {}
    keys = np.array([codes.setdefault(k, len(codes)) for part in parts for k in part.trajectories])
    rewards = np.concatenate([part.rewards for part in parts])
    fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in log.fields}
    whole = Sample(fields, rewards, keys)
    if not (kept := np.concatenate(drawn) < finding).any():
        return whole, None
    return whole, Sample({n: v[kept] for n, v in fields.items()}, rewards[kept], keys[kept])


def count(scorer: MRPScorer, log: StepLog, keep: Callable[[Steps], Array] | None = None) -> None:
    for steps in log.steps():
        kept = steps.only(keep(steps)) if keep else steps
        keys = None if steps.trajectories[0] is None else kept.trajectories
        try:
            scorer.update_many(kept.fields, kept.rewards, keys, ends=kept.ends)
        except ValueError as error:
            last = steps.first + len(steps.rewards)
            raise BadInput(f"between rows {steps.first + 1:,} and {last:,}: {error}") from None
