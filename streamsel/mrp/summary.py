"""A scorer's answers as one JSON object, for the daemon's state and the commands."""

from dataclasses import asdict

from streamsel.mrp.model import Model
from streamsel.mrp.scorer import MRPScorer
from streamsel.snapshots import Json

_MOST_STATES = 200
_MOST_STATES_WITH_TRANSITIONS = 64
_MOST_COMPARED = 32  # the hierarchy costs the square of the number of mappings


def summarize(
    scorer: MRPScorer,
    discount: float | None = None,
    horizon: int | None = None,
    judge: MRPScorer | None = None,
) -> Json:
    """A `judge` has scored mappings of the same names on other rows, and says which is best."""
    judged = judge and {name: score.score for name, score in judge.scores().items()}
    judge = judge or scorer
    best = judge.best
    summary: Json = {
        "best": best,
        **({"judged": judged} if judged else {}),
        "observations": scorer.observations,
        "scores": {name: asdict(score) for name, score in scorer.scores().items()},
        "set_aside": scorer.set_aside,
        "never_seen": scorer.never_seen,
        **dict.fromkeys(("verdict", "lead", "best_by_test", "refines", "model")),
    }
    if best is None:
        return summary
    if not isinstance(scorer.penalty, str):
        lead = judge.lead()
        summary |= {"verdict": lead.verdict, "lead": asdict(lead)}
    if len(scorer.mappings) <= _MOST_COMPARED:
        summary |= {"best_by_test": scorer.best_by_test(), "refines": scorer.refinements()}
    if summary["scores"][best]["states"] <= _MOST_STATES:
        summary["model"] = summarize_model(scorer.model(best), discount, horizon)
    return summary


def summarize_model(
    model: Model, discount: float | None = None, horizon: int | None = None
) -> Json:
    """With a horizon and no discount, later rewards count in full."""
    is_small = len(model.states) <= _MOST_STATES_WITH_TRANSITIONS
    summary: Json = {
        "states": model.labels,
        "counts": model.counts.tolist(),
        "means": model.means.tolist(),
        "endings": model.endings.tolist(),
        "transitions": model.transitions.tolist() if is_small else None,
        **dict.fromkeys(("values", "intervals", "unsure")),
    }
    if discount is not None or horizon is not None:
        discount = 1.0 if discount is None else discount
        summary["values"] = model.expected_values(discount, horizon).tolist()
        summary["intervals"] = model.intervals(discount, horizon).tolist()
        summary["unsure"] = model.unsure(discount, horizon).tolist()
    return summary
