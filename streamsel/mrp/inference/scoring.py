"""Sets mappings against each other, always on observations that they have both seen."""

import functools

from streamsel.mrp.counts.counter import Counter
from streamsel.mrp.counts.window import Window
from streamsel.mrp.inference import criteria
from streamsel.mrp.inference.aggregation import Aggregation, Comparison
from streamsel.mrp.inference.criteria import Penalty, Score, Scores
from streamsel.mrp.inference.folding import Folding
from streamsel.mrp.inference.lead import Lead, leads


class Scoring:
    """Of the counts as they stand. It is made anew when they change."""

    def __init__(self, counter: Counter, penalty: Penalty) -> None:
        self._windows = counter.windows
        self._penalty = penalty
        self._foldings = {window: Folding(window) for window in self._windows}
        self._scores: dict[tuple[Window, str], Score] = {}
        self.set_aside = {
            name: reason
            for window in reversed(self._windows)
            for name, reason in window.set_aside.items()
        }

    def scores(self, since: str | None = None) -> Scores:
        found = Scores()
        for window in self._windows if since is None else [self.window_of(since)]:
            found.update(self._score(window, [n for n in self._running(window) if n not in found]))
        return found

    def best(self) -> str | None:
        best = None
        earlier: set[str] = set()
        for window in self._windows:
            names = [name for name in self._running(window) if name == best or name not in earlier]
            earlier.update(window.names)
            if names:
                lowest = criteria.lowest(window, self._score(window, names))
                if best is None or self._unseats(window, lowest, best):
                    best = lowest
        return best

    def _unseats(self, window: Window, newcomer: str, best: str) -> bool:
        """On a short stretch the smaller mapping wins by default, so there it must be clear."""
        weight = window.tables[best].lags[0].n.sum()
        whole_weight = self.window_of(best).tables[best].lags[0].n.sum()
        if newcomer == best or 2 * weight >= whole_weight:
            return True
        return leads(window, self._foldings[window], newcomer, [best])[0].clear

    def lead(self) -> Lead:
        if isinstance(self._penalty, str):
            raise ValueError(f"a lead is measured in squared error, which {self._penalty} is not")
        best = self.named(None)
        found: dict[str | None, Lead] = {}
        for window in self._windows:
            if best in (running := self._running(window)):
                rivals = [name for name in running if name != best and name not in found]
                scores = self._score(window, rivals)
                rivals.sort(key=lambda name: scores[name].score)
                against = leads(window, self._foldings[window], best, rivals)
                found.update((lead.rival, lead) for lead in against)
        alone = Lead(best, None, 0.0, 0.0, clear=False, reason="there is no other mapping")
        return min(found.values(), key=lambda lead: (lead.clear, lead.gap), default=alone)

    def refinements(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        earlier: set[str] = set()
        for window in self._windows:
            names = self._running(window)
            aggregation = Aggregation(window)
            for fine in names:
                others = [name for name in names if name != fine and not {fine, name} <= earlier]
                found.setdefault(fine, []).extend(o for o in others if aggregation.refines(fine, o))
            earlier.update(names)
        return found

    def compare(self, first: str, second: str) -> Comparison:
        window = self.window_of(self.named(first), self.named(second))
        return Aggregation(window).compare(first, second)

    def best_by_test(self) -> str:
        self.named(None)  # raises if there are no observations
        scores = self.scores()
        names = sorted(scores, key=lambda name: scores[name].states)
        return functools.reduce(lambda best, name: self.compare(best, name).winner, names)

    def _running(self, window: Window) -> list[str]:
        if not window.observations:
            return []
        return [name for name in window.tables if name not in self.set_aside]

    def _score(self, window: Window, names: list[str]) -> dict[str, Score]:
        for name in names:
            if (window, name) not in self._scores:
                tests = [] if self._penalty else self._foldings[window].tests(name)
                self._scores[window, name] = criteria.score(window, name, self._penalty, tests)
        return {name: self._scores[window, name] for name in names}

    def window_of(self, *names: str) -> Window:
        """The longest window that holds them all."""
        for name in names:
            if name not in self._windows[-1].names:
                raise ValueError(f"there is no mapping named {name!r}")
        return next(window for window in self._windows if set(names) <= set(window.names))

    def named(self, name: str | None) -> str:
        """`name` or else the best, checked to have statistics."""
        name = self.best() if name is None else name
        if name is None or name not in self._running(self.window_of(name)):
            raise ValueError(self.set_aside.get(name or "", "there are no observations yet"))
        return name
