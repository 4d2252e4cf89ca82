"""Pictures of tests, selections and mappings. Each function gives a matplotlib figure."""

import copy
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamsel import SPRT, Duel, FixedLength, Model, MRPScorer, Result
from streamsel.extras import needs
from streamsel.mrp.summary import summarize, summarize_model
from streamsel.snapshots import Json

with needs("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BLUE = "#2563a8"
_GREEN = "#2a8a57"
_RED = "#c2453a"
_GREY = "#8a94a0"


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """So that it shows in a notebook that has not loaded pyplot."""
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def _canvas(height: float = 3.6, **labels: Any) -> tuple[Figure, Axes]:
    figure = _Picture(figsize=(8, height), layout="constrained")
    axes = figure.add_subplot(**labels)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _short(text: str, width: int = 48) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= width else text[: width - 1] + "…"


def walk(test: SPRT | FixedLength | Duel, outcomes: Iterable[Any]) -> Figure:
    """Draw a test's way to its verdict.

    Parameters
    ----------
    test
        A new test. It is copied, and stays as it is.
    outcomes
        Whether each trial failed or, for a duel, pairs of the champion's and the challenger's loss.

    Examples
    --------
    >>> walk(SPRT(0.1, 0.2), [False] * 100).axes[0].get_title()
    'SPRT: accept after 25'
    """
    test = copy.deepcopy(test)
    path = []
    for outcome in outcomes:
        if isinstance(test, Duel):
            test.update(*outcome)
            path.append((test.n, test.advantage, *test.interval))
        else:
            test.update(outcome)
            path.append((test.n, test.failures, *_boundaries(test)))
        if test.verdict:
            break
    n, value, low, high = np.array(path).reshape(-1, 4).T
    title = f"{type(test).__name__}: {test.verdict or 'no verdict'} after {test.n:,}"
    if isinstance(test, Duel):
        figure, axes = _canvas(title=title, xlabel="Pairs", ylabel="Challenger's advantage")
        axes.fill_between(n, low, high, color=_BLUE, alpha=0.15, lw=0, label="interval")
        axes.axhline(test.margin, color=_GREEN, label="accept once the interval is above")
    else:
        figure, axes = _canvas(title=title, xlabel="Trials", ylabel="Failures")
        axes.plot(n, high, color=_RED, label="reject above")
        axes.plot(n, low, color=_GREEN, ls="--", label="accept below")
    axes.step(n, value, color=_BLUE, where="post")
    axes.legend(frameon=False)
    return figure


def _boundaries(test: SPRT | FixedLength) -> tuple[float, float]:
    if isinstance(test, SPRT):
        return test.boundaries(test.n)
    line = test.threshold * test.length
    return line, line


def progress(results: Iterable[Result[Any]], measure: str = "loss") -> Figure:
    """Draw the champion's estimate and its interval as the trials go by.

    Parameters
    ----------
    results
        Those of `selector.result()`, taken now and then.
    measure
        "loss", or "reward" if the selector was told rewards.

    Examples
    --------
    >>> from streamsel import Selector
    >>> selector = Selector([0.2, 0.6], budget=20, seed=0)
    >>> results = []
    >>> while trial := selector.ask():
    ...     events = selector.tell(trial, loss=trial.candidate)
    ...     results.append(selector.result())
    >>> progress(results).axes[0].get_ylabel()
    "Champion's loss"
    """
    known = [result for result in results if result.loss is not None]
    points = [
        (each.trials, each.reward, *each.reward_interval)
        if measure == "reward" and each.reward_interval
        else (each.trials, each.loss, *each.interval)
        for each in known
    ]
    n, loss, low, high = np.array(points).reshape(-1, 4).T
    figure, axes = _canvas(xlabel="Trials", ylabel=f"Champion's {measure}")
    axes.fill_between(n, low, high, color=_BLUE, alpha=0.15, lw=0, label="95% interval")
    axes.plot(n, loss, color=_BLUE, label="estimate")
    changes = [i for i in range(1, len(known)) if known[i].champion is not known[i - 1].champion]
    if changes:
        axes.plot(n[changes], loss[changes], "o", color=_GREEN, ms=5, label="new champion")
    axes.legend(frameon=False)
    return figure


def estimates(named: Mapping[str, Sequence[float]], measure: str = "loss") -> Figure:
    """Draw each candidate's mean with its interval.

    Parameters
    ----------
    named
        A mean, a low end and a high end for each name. The first is the champion. An infinite end
        is drawn as dots to the edge.
    measure
        What they are means of, for the axis.

    Examples
    --------
    >>> figure = estimates({"new": (0.2, 0.1, 0.3), "old": (0.4, 0.3, 0.5)})
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['new', 'old']
    """
    figure, axes = _canvas(1.0 + 0.32 * len(named))
    axes.set_xlabel(f"Mean {measure}", parse_math=False)
    for place, (mean, low, high) in enumerate(named.values()):
        colour = _GREY if place else _BLUE
        ends = [end if np.isfinite(end) else mean for end in (low, high)]
        axes.plot(ends, [place, place], color=colour, lw=2)
        axes.plot(mean, place, "o", color=colour)
    edges = axes.get_xlim()
    for place, (mean, *interval) in enumerate(named.values()):
        for end, edge in zip(interval, edges, strict=True):
            if np.isinf(end):
                axes.plot([mean, edge], [place, place], ":", color=_GREY, lw=2, scalex=False)
    axes.set_yticks(range(len(named)), list(map(_short, named)), parse_math=False)
    axes.set_ylim(len(named) - 0.5, -0.5)
    return figure


def scores(scorer: MRPScorer | Json) -> Figure:
    """Draw each mapping's mse and score against its number of states.

    Parameters
    ----------
    scorer
        A scorer, or its summary as the daemon publishes it.

    Examples
    --------
    >>> scorer = MRPScorer({"one": lambda n: 0, "parity": lambda n: n % 2})
    >>> scorer.update_many(range(100), [0, 1] * 50)
    >>> scores(scorer).legends[0].get_texts()[-1].get_text()
    'best: parity'
    """
    summary = summarize(scorer) if isinstance(scorer, MRPScorer) else scorer
    table = summary["scores"]
    states = [row["states"] for row in table.values()]
    mse = [row["mse"] for row in table.values()]
    score = [row["score"] for row in table.values()]
    figure, axes = _canvas(xlabel="States", ylabel="Lower is better")
    if max(states, default=0) > 50:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
    else:
        axes.locator_params("x", integer=True)
    axes.vlines(states, mse, score, color=_GREY, lw=0.8)
    axes.plot(states, mse, "_", color=_GREY, ms=10, label="mse")
    axes.plot(states, score, "o", color=_BLUE, label="score")
    if (best := summary["best"]) is not None:
        spot = table[best]["states"], table[best]["score"]
        axes.plot(*spot, "o", color=_GREEN, ms=10, label=f"best: {_short(best)}")
    for text in figure.legend(loc="outside upper center", ncols=3, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def states(model: Model | Json) -> Figure:
    """Draw a mapping's states with their mean rewards, and the chances of moving between them.

    Parameters
    ----------
    model
        That of `scorer.model()`, or the "model" of a scorer's summary. It may have up to 64 states.

    Examples
    --------
    >>> scorer = MRPScorer({"parity": lambda n: n % 2})
    >>> scorer.update_many(range(100), [2, 5] * 50)
    >>> [float(bar.get_width()) for bar in states(scorer.model()).axes[0].patches]
    [2.0, 5.0]
    """
    summary = summarize_model(model) if isinstance(model, Model) else model
    if summary["transitions"] is None:
        raise ValueError(f"{len(summary['states']):,} states are too many to draw")
    size = len(summary["states"])
    places = range(size)
    figure = _Picture(figsize=(9, max(1.5 + 0.24 * size, 3)), layout="constrained")
    means, moves = figure.subplots(1, 2, sharey=True, width_ratios=(2, 3))
    means.barh(places, summary["means"], color=_BLUE)
    labels = [f"{_short(label)}  [{place}]" for place, label in enumerate(summary["states"])]
    means.set_yticks(places, labels, parse_math=False, fontsize=8)
    means.set_xlabel("Mean reward")
    means.spines[["top", "right"]].set_visible(False)
    image = moves.imshow(summary["transitions"], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    moves.set_xlabel("Next state")
    moves.locator_params("x", integer=True)
    figure.colorbar(image, label="Chance", aspect=40)
    return figure
