"""One self-contained HTML page. Everything in it is escaped, and it loads and runs nothing."""

import base64
import io
import math
import warnings
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from streamsel import Result, plot
from streamsel.cli.output.rollout_view import gaps_by_metric
from streamsel.cli.output.views import Section, Table, cell, printable
from streamsel.snapshots import Json

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2530;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h1, p, td { overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin-top: 2.5rem; }
h2 { font-size: 1.1rem; margin: 1.8rem 0 0.4rem; }
p { margin: 0.3rem 0; }
h1 + p { font-size: 1.2rem; font-weight: 600; }
div { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.8rem; border-bottom: 1px solid #dde2e8; text-align: left; }
.number { text-align: right; white-space: nowrap; }
img { display: block; max-width: 100%; margin: 1.5rem 0; }
</style>
"""
_MOST_BARS = 25

Figures = dict[str, Any]  # by a description, which is the picture's alternative text


def write(path: Path, parts: Sequence[tuple[Section, Figures]]) -> None:
    html = [_HEAD, f"<title>{_text(parts[0][0].title if parts else 'streamsel')}</title>"]
    for section, figures in parts:
        html.append(f"<h1>{_text(section.title)}</h1>")
        html += [f"<p>{_text(line)}</p>" for line in section.lines]
        html += [_image(description, figure) for description, figure in figures.items()]
        html += [_table(table) for table in section.tables if table.rows]
    path.write_text("\n".join(html) + "\n</html>\n", encoding="utf-8")


def selection_figures(outcome: Json, trace: Sequence[Result[Any]]) -> Figures:
    measure = outcome["measure"]
    tried = [c for c in outcome["candidates"] if c["rows_used"]][:_MOST_BARS]
    estimates = {printable(c["name"]): _with_ends(c[measure], c["interval"]) for c in tried}
    figures = {"Each candidate's mean and interval": plot.estimates(estimates, measure)}
    if trace:
        figures["The champion's estimate as rows are used"] = plot.progress(trace, measure)
    else:
        compared = (c for c in tried if c["gap"] is not None)
        gaps = {printable(c["name"]): _with_ends(c["gap"], c["gap_interval"]) for c in compared}
        figures["Each rival's gap to the winner"] = plot.estimates(gaps, "gap to the winner")
    return figures


def _with_ends(mean: float, interval: Sequence[float | None] | None) -> list[float]:
    low, high = interval or (mean, mean)
    return [mean, -math.inf if low is None else low, math.inf if high is None else high]


def selector_figures(state: Json) -> Figures:
    if state.get("loss") is None:
        return {}
    rivals = [s for s in state["standings"][1:] if s["trials"]]
    measure = "loss" if state["reward"] is None else "reward"
    interval = state["reward_interval"] or state["interval"]
    estimates = {cell(state["champion"]): _with_ends(state[measure], interval)}
    estimates |= {cell(s["candidate"]): _with_ends(s[measure], None) for s in rivals}
    title = f"The champion's {measure} and interval, and the others' means"
    return {title: plot.estimates(estimates, measure)}


def rollout_figures(state: Json) -> Figures:
    figures = {}
    for metric, gaps in gaps_by_metric(state).items():
        estimates = {cell(state["champion"]): [0.0] * 3}
        estimates |= {cell(c): _with_ends(gap["size"], gap["interval"]) for c, gap in gaps}
        if gaps:
            measure = f"{printable(metric)}, less the champion's"
            figures[f"Each candidate's {measure}"] = plot.estimates(estimates, measure)
    return figures


def scorer_figures(summary: Json) -> Figures:
    figures = {"Score against number of states": plot.scores(summary)} if summary["best"] else {}
    if summary["model"] and summary["model"]["transitions"]:
        figures["The best mapping's states and transitions"] = plot.states(summary["model"])
    return figures


def _text(text: str) -> str:
    return escape(printable(text))


def _image(description: str, figure: Any) -> str:
    from matplotlib import rc_context

    svg = io.BytesIO()
    # The browser draws the text, so it does not matter which glyphs matplotlib's font lacks.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'


def _table(table: Table) -> str:
    styles = [' class="number"' if numeric else "" for numeric in table.numeric]

    def row(tag: str, values: Sequence[object]) -> str:
        cells = (
            f"<{tag}{style}>{escape(cell(v))}</{tag}>"
            for style, v in zip(styles, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    rows = [row("th", table.headings), *(row("td", values) for values in table.rows)]
    return "\n".join([f"<h2>{_text(table.title)}</h2><div><table>", *rows, "</table></div>"])
