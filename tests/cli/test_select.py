import random

import pytest

from tests.cli.logs import answer, as_csv, outcomes, run

LOSS = ["--candidate", "prompt", "--loss", "failed"]
HEADER = ["prompt", "failed"]


@pytest.mark.parametrize("strategy", ["race", "guarded", "find-expert", "seq-find-expert"])
def test_a_log_sorted_by_candidate_and_outcome(tmp_path, strategy):
    rows = sorted(outcomes(9000, {"a": 0.7, "best": 0.05, "c": 0.6}), reverse=True)
    found = answer(tmp_path, "select", as_csv(HEADER, rows), *LOSS, "--strategy", strategy)
    assert (found["champion"], found["rows"]) == ("best", 9000)
    assert found["rows_used"] < 2500
    assert "shuffled with seed 0" in found["notes"][0]


def test_a_candidate_with_one_row_ends_nothing(tmp_path):
    found = answer(tmp_path, "select", as_csv(HEADER, [("once", 0), *outcomes()]), *LOSS)
    assert (found["champion"], found["verdict"], found["rival"]) == ("café", "undecided", "once")


def test_a_tie_is_rarely_called_clear(tmp_path):
    logs = (as_csv(HEADER, outcomes(600, dict.fromkeys("abc", 0.4), seed)) for seed in range(40))
    assert [answer(tmp_path, "select", log, *LOSS)["verdict"] for log in logs].count("clear") <= 3


def test_rewards_are_reported_in_their_own_units(tmp_path):
    log = as_csv(["prompt", "stars"], [(name, 5 - 4 * failed) for name, failed in outcomes()])
    found = answer(
        tmp_path, "select", log, "--candidate", "prompt", "--reward", "stars", "--range", 1, 5
    )
    assert (found["champion"], found["verdict"]) == ("café", "clear")
    assert found["interval"][0] < 4.2 < found["interval"][1]


def test_budget_and_strict(tmp_path):
    result = run(tmp_path, "select", as_csv(HEADER, outcomes()), *LOSS, "--budget", 9, "--strict")
    assert result.exit_code == 3
    assert "Rows used: 9 of 900" in result.output


@pytest.mark.parametrize(("champion", "verdict"), [("café", "kept"), ("long", "promoted")])
def test_an_incumbent(tmp_path, champion, verdict):
    found = answer(
        tmp_path, "select", as_csv(HEADER, outcomes(3000)), *LOSS, "--champion", champion
    )
    assert (found["champion"], found["verdict"]) == ("café", verdict)


@pytest.mark.parametrize("options", [[], ["--champion", "lucky"]])
def test_time_removes_the_luck_of_an_easy_period(tmp_path, options):
    rng, rows = random.Random(0), []
    for day in range(1, 21):
        for _ in range(400):
            name = "lucky" if rng.random() < (0.9 if day <= 10 else 0.1) else "better"
            rate = (0.1 if day <= 10 else 0.7) + 0.15 * (name == "lucky")
            rows.append((name, int(rng.random() < rate), f"2024-03-{day:02}"))
    log = as_csv([*HEADER, "day"], sorted(rows))
    assert answer(tmp_path, "select", log, *LOSS, *options)["champion"] == "lucky"
    assert answer(tmp_path, "select", log, *LOSS, *options, "--time", "day")["champion"] == "better"


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ((1, 2), "'a' ends before 'b' begins"),
        (("01/02/2024", "01/02/2024"), "--time-format"),
        (("2024-01-01T00:00", "2024-01-01T00:00Z"), "time zone"),
    ],
)
def test_times_that_cannot_be_compared(tmp_path, times, message):
    log = as_csv([*HEADER, "t"], zip("ab", (0, 1), times, strict=True))
    assert message in run(tmp_path, "select", log, *LOSS, "--time", "t").stderr


def test_in_time_order_an_early_verdict_is_not_the_last(tmp_path):
    rows = outcomes(1000, {"old": 0.3, "new": 0.1}) + outcomes(3000, {"old": 0.3, "new": 0.8})
    log = as_csv([*HEADER, "t"], [(*row, t) for t, row in enumerate(rows)])
    found = answer(tmp_path, "select", log, *LOSS, "--time", "t", "--champion", "old")
    assert (found["champion"], found["verdict"], len(found["promotions"])) == ("old", "kept", 2)


def test_a_wide_range_does_not_keep_a_worse_champion(tmp_path):
    log = as_csv(HEADER, [("old", 650), ("new", 430)] * 3000)
    assert (
        answer(tmp_path, "select", log, *LOSS, "--range", 0, 60_000, "--champion", "old")[
            "champion"
        ]
        == "new"
    )
