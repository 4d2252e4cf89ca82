"""Pick the best expert, or the best state mapping, while the data arrives.

Each name is imported when first used, so a program loads only the half that it needs.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamsel.mrp.inference.aggregation import Comparison
    from streamsel.mrp.inference.criteria import Score, Scores
    from streamsel.mrp.inference.lead import Lead
    from streamsel.mrp.mappings.binning import best_bins
    from streamsel.mrp.mappings.discovery import discover
    from streamsel.mrp.mappings.grid import Grid
    from streamsel.mrp.mappings.tree import Tree
    from streamsel.mrp.model import Model
    from streamsel.mrp.periods import periods
    from streamsel.mrp.reader import MappingError
    from streamsel.mrp.scorer import MRPScorer
    from streamsel.selection.arena import Arena
    from streamsel.selection.events import (
        Event,
        Evidence,
        Finished,
        Ignored,
        LeaderChanged,
        LostTrials,
        Promoted,
        Rejected,
        Result,
        RolledBack,
        Standing,
        Trial,
    )
    from streamsel.selection.oneshot import select
    from streamsel.selection.outcome import Outcome
    from streamsel.selection.ranking.rank import rank
    from streamsel.selection.ranking.ranking import Ranked, Ranking
    from streamsel.selection.rollout.rollout import Rollout, Visit
    from streamsel.selection.rollout.standings import Gap, RolloutStanding
    from streamsel.selection.selector import Selector
    from streamsel.selection.strategies.base import Strategy
    from streamsel.selection.strategies.find_expert import FindExpert
    from streamsel.selection.strategies.guarded.guarded import Guarded
    from streamsel.selection.strategies.race.race import Race
    from streamsel.selection.strategies.seq_find_expert import SeqFindExpert
    from streamsel.selection.strategies.sift.sift import Sift
    from streamsel.sequential.duel import Duel
    from streamsel.sequential.fixed_length import FixedLength
    from streamsel.sequential.sprt import SPRT
    from streamsel.sequential.tally import Tally
    from streamsel.sequential.verdict import Verdict
    from streamsel.snapshots import SnapshotError

_NAMES = {
    "mrp.inference.aggregation": "Comparison",
    "mrp.mappings.binning": "best_bins",
    "mrp.inference.criteria": "Score Scores",
    "mrp.mappings.discovery": "discover",
    "mrp.mappings.grid": "Grid",
    "mrp.inference.lead": "Lead",
    "mrp.model": "Model",
    "mrp.periods": "periods",
    "mrp.reader": "MappingError",
    "mrp.scorer": "MRPScorer",
    "mrp.mappings.tree": "Tree",
    "selection.arena": "Arena",
    "selection.events": (
        "Event Evidence Finished Ignored LeaderChanged LostTrials Promoted Rejected Result "
        "RolledBack Standing Trial"
    ),
    "selection.strategies.find_expert": "FindExpert",
    "selection.strategies.guarded.guarded": "Guarded",
    "selection.outcome": "Outcome",
    "selection.oneshot": "select",
    "selection.strategies.race.race": "Race",
    "selection.ranking.rank": "rank",
    "selection.ranking.ranking": "Ranked Ranking",
    "selection.rollout.rollout": "Rollout Visit",
    "selection.rollout.standings": "Gap RolloutStanding",
    "selection.selector": "Selector",
    "selection.strategies.seq_find_expert": "SeqFindExpert",
    "selection.strategies.base": "Strategy",
    "sequential.tally": "Tally",
    "selection.strategies.sift.sift": "Sift",
    "sequential.duel": "Duel",
    "sequential.fixed_length": "FixedLength",
    "sequential.sprt": "SPRT",
    "sequential.verdict": "Verdict",
    "snapshots": "SnapshotError",
}
__all__ = [
    "SPRT",
    "Arena",
    "Comparison",
    "Duel",
    "Event",
    "Evidence",
    "FindExpert",
    "Finished",
    "FixedLength",
    "Gap",
    "Grid",
    "Guarded",
    "Ignored",
    "Lead",
    "LeaderChanged",
    "LostTrials",
    "MRPScorer",
    "MappingError",
    "Model",
    "Outcome",
    "Promoted",
    "Race",
    "Ranked",
    "Ranking",
    "Rejected",
    "Result",
    "RolledBack",
    "Rollout",
    "RolloutStanding",
    "Score",
    "Scores",
    "Selector",
    "SeqFindExpert",
    "Sift",
    "SnapshotError",
    "Standing",
    "Strategy",
    "Tally",
    "Tree",
    "Trial",
    "Verdict",
    "Visit",
    "best_bins",
    "discover",
    "periods",
    "rank",
    "select",
]

if not TYPE_CHECKING:  # type checkers should still flag a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _NAMES.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"streamsel.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'streamsel' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
