"""Scoring and selecting on a Dask cluster."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamsel.extras import needs
from streamsel.mrp.reader import StateMapping
from streamsel.mrp.scorer import MRPScorer
from streamsel.selection.events import C, Result
from streamsel.selection.selector import Selector

with needs("dask"):
    import dask

_ORDER = "_streamsel_row"
_MERGED_AT_ONCE = 8


def score(
    frame: Any,
    mappings: Mapping[str, StateMapping],
    reward: str,
    trajectory: str | None = None,
    *,
    ended: bool = False,
    **settings: Any,
) -> MRPScorer:
    """Score each partition of a Dask data frame, and merge. `settings` are `MRPScorer`'s.

    With `trajectory`, rows are first shuffled so that each trajectory lies in one partition, in
    its order. The result holds none open, and counts their endings only if they all have `ended`.
    """
    MRPScorer(mappings, **settings)  # bad settings fail here, not on the cluster
    if trajectory is not None:
        if settings.get("half_life"):
            raise ValueError("a half-life needs the order of all rows, which `trajectory` shuffles")
        meta = frame._meta.assign(**{_ORDER: 0})
        frame = frame.map_partitions(_numbered, meta=meta).shuffle(trajectory)
    job = functools.partial(_score_partition, mappings, reward, trajectory, ended, settings)
    delayed: Any = dask.delayed  # type: ignore[attr-defined]
    scorers = [delayed(job)(partition) for partition in frame.to_delayed()]
    while len(scorers) > 1:
        starts = range(0, len(scorers), _MERGED_AT_ONCE)
        groups = [scorers[start : start + _MERGED_AT_ONCE] for start in starts]
        scorers = [delayed(functools.reduce)(operator.add, group) for group in groups]
    scorer: MRPScorer = scorers[0].compute()
    return scorer


def run(selector: Selector[C], client: Any, **options: Any) -> Result[C]:
    """`selector.run` on a `distributed.Client`, with a trial out for each of its threads."""
    options.setdefault("concurrency", max(sum(client.nthreads().values()), 1))
    with client.get_executor(pure=False) as executor:
        return selector.run(executor=executor, **options)


def _numbered(partition: Any, partition_info: Any = None) -> Any:
    first = (partition_info["number"] if partition_info else 0) << 40
    return partition.assign(**{_ORDER: first + np.arange(len(partition))})


def _score_partition(
    mappings: Any, reward: str, trajectory: str | None, ended: bool, settings: Any, partition: Any
) -> MRPScorer:
    scorer = MRPScorer(mappings, **settings)
    if trajectory is None:
        scorer.update_many(partition, reward)
        return scorer
    scorer.update_many(partition.sort_values(_ORDER).drop(columns=_ORDER), reward, trajectory)
    for key in partition[trajectory].drop_duplicates().to_list():
        if not ended:
            scorer.skip(key)
        scorer.end(key)
    return scorer
