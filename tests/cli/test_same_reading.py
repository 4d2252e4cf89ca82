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


def periods(times):
    log = {"who": ["a"] * len(times), "at": times, "paid": range(len(times))}
    table = ss.periods(log, trajectory="who", time="at", amount="paid", period="day")
    return {name: column.tolist() for name, column in table.items()}


@pytest.mark.parametrize("spell", [int, float, str])
@pytest.mark.parametrize("size", [1, 10**3, 10**6, 10**9])
def test_periods_reads_times_since_1970(size, spell):
    # In milliseconds, the first is also ISO 8601 for a day in 1701. The others straddle a midnight.
    seconds = [1_701_011_200, 1_701_215_999, 1_701_216_000]
    dated = periods(["2023-11-26", "2023-11-28", "2023-11-29"])
    assert periods([spell(each * size) for each in seconds]) == dated


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([2024013114, 2024020114], "must hold dates"),
        ([17, 365], "must hold dates"),
        ([1_704_067_200, 0], "row 1 is no time from 1973 to 2096 in seconds"),
        ([1_704_067_200, 1_704_067_200_000], "row 1 is no time"),
        ([1_704_067_200, "soon"], "row 1 is no time"),
        ([None, 1_704_067_200], "missing in row 0"),
    ],
)
def test_other_numbers_are_refused_as_times(tmp_path, times, cause):
    with pytest.raises(ValueError, match=cause):
        periods(times)
    content = as_csv(["who", "at", "paid"], [("a", time, 1) for time in times])
    options = "--trajectory", "who", "--time", "at", "--reward", "paid", "--period", "day"
    result = run(tmp_path, "score", content, *options)
    assert (result.exit_code, "column 'at'" in result.stderr) == (2, True)
