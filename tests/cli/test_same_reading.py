"""The library and the commands read a table's values by the same rules."""

import pandas as pd
import pytest

import streamsel as ss
from tests.cli.logs import answer, as_csv, run


@pytest.mark.parametrize(
    ("letters", "measure", "mean"),
    [
        ("YYYN", "reward", 0.75),
        ("YYYN", "loss", 0.75),
        ("tttf", "reward", 0.75),
        ("PPPF", "reward", 0.75),
        ("PPPF", "loss", 0.25),
        ("CPIN", "reward", 0.375),
        ("PPPP", "reward", 1),
        ("NNNN", "loss", 0),
    ],
)
def test_outcomes_as_letters(tmp_path, letters, measure, mean):
    rows = [(model, letter) for model in "ab" for letter in letters]
    log = pd.DataFrame(rows, columns=["model", "ok"])
    ranking = ss.rank(log, candidate="model", **{measure: "ok"})
    options = "--candidate", "model", f"--{measure}", "ok"
    shown = answer(tmp_path, "select", as_csv(log.columns, rows), *options)
    assert getattr(ranking.standings[0], measure) == shown[measure] == mean


@pytest.mark.parametrize("letters", ["MF", "YNF"])
def test_letters_of_no_one_alphabet_are_refused(tmp_path, letters):
    rows = [(model, letter) for model in "ab" for letter in letters]
    log = pd.DataFrame(rows, columns=["model", "ok"])
    with pytest.raises(ValueError, match="must be a number"):
        ss.rank(log, candidate="model", reward="ok")
    options = "--candidate", "model", "--reward", "ok"
    assert run(tmp_path, "select", as_csv(log.columns, rows), *options).exit_code == 2
