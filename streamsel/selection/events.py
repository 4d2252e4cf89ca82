"""What a selector hands out: trials, events and results. Losses are in the user's units."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

if TYPE_CHECKING:
    from streamsel.selection.outcome import Scale
    from streamsel.sequential.gate import GatedDuel
    from streamsel.sequential.live_duel import LiveDuel

C = TypeVar("C")

Reason: TypeAlias = Literal["budget", "cost", "exhausted", "sure"]
_ENDINGS = {
    "budget": "budget spent",
    "cost": "max_cost reached",
    "exhausted": "no challenger left",
    "sure": "sure",
    None: "running",
}


class Trial(NamedTuple, Generic[C]):
    """A ticket: try `candidate` once, on `case`. Ids count from 1."""

    id: int
    candidate: C
    case: int

    def __hash__(self) -> int:
        return hash(self.id)  # the candidate need not be hashable

    @property
    def item(self) -> Any:
        """The test item, if `cases` were the items themselves; and else the case."""
        return self.case


class ItemTrial(Trial[C]):
    """The item is no fourth field, so that a trial still unpacks into three."""

    items: Any  # the one item in a list, which is empty if a snapshot could not hold them

    @property
    def item(self) -> Any:
        if not self.items:
            raise ValueError("the snapshot could not hold the items: give cases= to `restore`")
        return self.items[0]


@dataclass(frozen=True, slots=True)
class Evidence:
    """The test that a challenger passed.

    `trials` are the challenger's, `error` is the test's bound on a false acceptance, and
    `advantage` is a duel's interval for the champion's minus the challenger's mean loss.
    `reward` and `champion_reward` are there for those who gave rewards.
    """

    test: str
    trials: int
    loss: float
    champion_loss: float
    error: float
    advantage: tuple[float, float] | None = None
    reward: float | None = None
    champion_reward: float | None = None

    @classmethod
    def of(cls, duel: "GatedDuel") -> "Evidence":
        test = duel.test
        loss = test.challenger.mean
        return cls("Duel", test.n, loss, test.champion.mean, duel.alpha, duel.advantage)

    @classmethod
    def of_live(cls, duel: "LiveDuel") -> "Evidence":
        gap = duel.gap()
        low, high = duel.interval()
        advantage = (max(low, duel.terms.margin), high) if math.isfinite(high) else None
        loss = gap.champion_mean - gap.size
        trials = gap.challenger_visits
        return cls("Duel", trials, loss, gap.champion_mean, duel.terms.alpha, advantage)

    def in_units(self, scale: "Scale", has_rewards: bool) -> "Evidence":
        """From losses of 0 to 1."""
        advantage = self.advantage
        return replace(
            self,
            loss=scale.in_units(self.loss),
            champion_loss=scale.in_units(self.champion_loss),
            advantage=advantage and (advantage[0] * scale.span, advantage[1] * scale.span),
            reward=scale.as_reward(self.loss) if has_rewards else None,
            champion_reward=scale.as_reward(self.champion_loss) if has_rewards else None,
        )

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Evidence":
        """The inverse of `asdict`, after JSON."""
        advantage = saved.get("advantage")
        return replace(cls(**saved), advantage=advantage and tuple(advantage))


@dataclass(frozen=True, slots=True)
class Promoted:
    """A challenger passed its test and is now the champion."""

    candidate: Any
    previous: Any
    evidence: Evidence
    spent: int


@dataclass(frozen=True, slots=True)
class LeaderChanged:
    """A first champion, or a new best guess. No test stands behind it."""

    candidate: Any
    previous: Any
    spent: int


@dataclass(frozen=True, slots=True)
class Rejected:
    """A challenger is out: "failed", "screened", "undecided", "unreliable", "outrun",
    "withdrawn", or for a "guardrail".
    """

    candidate: Any
    reason: str
    spent: int


@dataclass(frozen=True, slots=True)
class RolledBack:
    """A rollout's former champion, `candidate`, is back. `previous` is out: it "failed", breached
    a "guardrail", was "unreliable" for the outcomes that it lost, or was rolled back
    "by hand".
    """

    candidate: Any
    previous: Any
    reason: str
    spent: int


@dataclass(frozen=True, slots=True)
class Ignored:
    """An outcome was not counted: "repeated", "late", "over budget", or of an "unknown" one."""

    trial: int | None
    reason: str


@dataclass(frozen=True, slots=True)
class Finished:
    """The selection has ended."""

    champion: Any
    reason: Reason
    spent: int


Event: TypeAlias = Promoted | LeaderChanged | Rejected | RolledBack | Ignored | Finished


@dataclass(frozen=True, slots=True)
class Standing:
    """A candidate in the running, with the trials that its loss is the mean of."""

    candidate: Any
    role: str
    trials: int
    loss: float | None
    lost: int = 0
    reward: float | None = None


@dataclass(frozen=True, slots=True)
class LostTrials:
    """`lost` of a candidate's `trials` gave no outcome. `clearly_more` is than the others'."""

    candidate: Any
    lost: int
    trials: int
    clearly_more: bool

    def __str__(self) -> str:
        remark = ", clearly more than the others" if self.clearly_more else ""
        return f"{self.lost:,} of {self.trials:,} by {self.candidate}{remark}"


@dataclass(frozen=True, slots=True)
class Result(Generic[C]):
    """Where a selection stands.

    `loss` is None until the champion has an outcome, and `reason` until the selection ends.
    `contenders` are those not ruled out, the champion first. `undecided` says that there is more
    than one, where it was to be sure; and else that a challenger's test has no verdict yet.
    `cost` is the sum of the costs given with `Outcome`.
    `reward` and `reward_interval` are the loss and its interval, for those who gave rewards.
    `lost_by` has the ten candidates that lost most trials, those that lost clearly more first.
    """

    champion: C
    loss: float | None
    interval: tuple[float, float]
    trials: int
    lost: int
    candidates_tried: int
    reason: Reason | None
    undecided: bool
    cost: float = 0.0
    reward: float | None = None
    reward_interval: tuple[float, float] | None = None
    lost_by: tuple[LostTrials, ...] = ()
    contenders: tuple[C, ...] = ()

    def __str__(self) -> str:
        measure, value = ("loss", self.loss) if self.reward is None else ("reward", self.reward)
        low, high = self.reward_interval or self.interval
        estimate = "unknown" if value is None else f"{value:.4g} (95%: {low:.4g} to {high:.4g})"
        lines = [
            f"champion    {self.champion}",
            f"{measure:12}{estimate}",
            f"trials      {self.trials:,} ({self.lost:,} lost)",
            *(f"lost        {each}" for each in self.lost_by[:3]),
            *([f"cost        {self.cost:,.6g}"] if self.cost else []),
            f"candidates  {self.candidates_tried:,} ({len(self.contenders):,} in contention)",
            f"state       {_ENDINGS[self.reason]}{', undecided' if self.undecided else ''}",
        ]
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
