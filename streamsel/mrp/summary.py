"""A scorer's answers as one JSON object, for the daemon's state and the commands."""

from dataclasses import asdict

from streamsel.mrp.model import Model
from streamsel.mrp.scorer import MRPScorer
from streamsel.snapshots import Json

_MOST_STATES = 200
_MOST_MATRIX_STATES = 64
_MOST_COMPARED = 32  # the hierarchy costs the square of the number of mappings


def summarize(scorer: MRPScorer, discount: float | None) -> Json:
    summary: Json = {
        "best": (best := scorer.best),
        "observations": scorer.observations,
        "scores": {name: asdict(score) for name, score in scorer.scores().items()},
        "set_aside": scorer.set_aside,
        **dict.fromkeys(("verdict", "lead", "best_by_test", "refines", "model")),
    }
    if best is None:
        return summary
    if not isinstance(scorer.penalty, str):
        lead = scorer.lead()
        summary |= {"verdict": lead.verdict, "lead": asdict(lead)}
    if len(scorer.mappings) <= _MOST_COMPARED:
        summary |= {"best_by_test": scorer.best_by_test(), "refines": scorer.refinements()}
    if summary["scores"][best]["states"] <= _MOST_STATES:
        summary["model"] = summarize_model(scorer.model(best), discount)
    return summary


def summarize_model(model: Model, discount: float | None) -> Json:
    small = len(model.states) <= _MOST_MATRIX_STATES
    return {
        "states": model.labels,
        "counts": model.counts.tolist(),
        "means": model.means.tolist(),
        "values": None if discount is None else model.values(discount).tolist(),
        "transitions": model.transitions.tolist() if small else None,
    }
