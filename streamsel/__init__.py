"""Pick the best expert, or the best state mapping, while the data arrives."""

from streamsel.mrp.aggregation import Comparison
from streamsel.mrp.binning import best_bins
from streamsel.mrp.criteria import Score, Scores
from streamsel.mrp.discovery import discover
from streamsel.mrp.grid import Grid
from streamsel.mrp.lead import Lead
from streamsel.mrp.model import Model
from streamsel.mrp.reader import MappingError
from streamsel.mrp.scorer import MRPScorer
from streamsel.mrp.tree import Tree
from streamsel.selection.arena import Arena
from streamsel.selection.events import (
    Event,
    Evidence,
    Finished,
    Ignored,
    LeaderChanged,
    Promoted,
    Rejected,
    Result,
    Standing,
    Trial,
)
from streamsel.selection.find_expert import FindExpert
from streamsel.selection.guarded.guarded import Guarded
from streamsel.selection.oneshot import select
from streamsel.selection.race.race import Race
from streamsel.selection.selector import Selector
from streamsel.selection.seq_find_expert import SeqFindExpert
from streamsel.selection.strategy import Strategy
from streamsel.selection.tally import Tally
from streamsel.sequential.duel import Duel
from streamsel.sequential.fixed_length import FixedLength
from streamsel.sequential.sprt import SPRT
from streamsel.sequential.verdict import Verdict
from streamsel.snapshots import SnapshotError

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
    "Grid",
    "Guarded",
    "Ignored",
    "Lead",
    "LeaderChanged",
    "MRPScorer",
    "MappingError",
    "Model",
    "Promoted",
    "Race",
    "Rejected",
    "Result",
    "Score",
    "Scores",
    "Selector",
    "SeqFindExpert",
    "SnapshotError",
    "Standing",
    "Strategy",
    "Tally",
    "Tree",
    "Trial",
    "Verdict",
    "best_bins",
    "discover",
    "select",
]
