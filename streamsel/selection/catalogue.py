"""The shipped strategies, by the names that configs, commands and snapshots use."""

from streamsel.selection.find_expert import FindExpert
from streamsel.selection.guarded.guarded import Guarded
from streamsel.selection.race.race import Race
from streamsel.selection.seq_find_expert import SeqFindExpert
from streamsel.selection.strategy import Strategy

STRATEGIES: dict[str, type[Strategy]] = {
    kind.name: kind for kind in (FindExpert, SeqFindExpert, Guarded, Race)
}


def default_strategy(has_incumbent: bool) -> type[Strategy]:
    return Guarded if has_incumbent else Race
