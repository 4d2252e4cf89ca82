import math
import random
import statistics

import numpy as np
import pytest

import streamsel as ss


def finish(test, rate, rng):
    while test.verdict is None:
        test.update(rng.random() < rate)
    return test


def exact_acceptance(test, rate):
    """Wald's test from its likelihood ratio, by carrying the distribution of failures forward."""
    alive, accepted = np.ones(1), 0.0
    for n in range(1, 1500):
        alive = np.convolve(alive, [1 - rate, rate])
        f = np.arange(n + 1)
        ratio = f * math.log(test.p1 / test.p0) + (n - f) * math.log((1 - test.p1) / (1 - test.p0))
        accepts = ratio <= math.log(test.beta / (1 - test.alpha))
        accepted += alive[accepts].sum()
        alive[accepts | (ratio >= math.log((1 - test.beta) / test.alpha))] = 0
    return accepted


@pytest.mark.parametrize("rate", [0.1, 0.2])
def test_sprt_errs_as_often_as_it_should(rate):
    rng, runs, settings = random.Random(1), 4000, (0.1, 0.2, 0.1, 0.03)
    verdicts = [finish(ss.SPRT(*settings), rate, rng).verdict for _ in range(runs)]
    accepted = verdicts.count(ss.Verdict.ACCEPT) / runs
    exact = exact_acceptance(ss.SPRT(*settings), rate)
    assert accepted == pytest.approx(exact, abs=3 * math.sqrt(exact * (1 - exact) / runs))
    assert 1 - accepted <= 0.1 / 0.97 if rate == 0.1 else accepted <= 0.03 / 0.9


@pytest.mark.parametrize(("rate", "wrong"), [(0.4, ss.Verdict.REJECT), (0.6, ss.Verdict.ACCEPT)])
def test_fixed_length_errs_as_the_binomial_says(rate, wrong):
    rng, runs = random.Random(2), 4000
    tests = [finish(ss.FixedLength(0.4, 0.6, 0.2, 0.2), rate, rng) for _ in range(runs)]
    assert {test.n for test in tests} == {81}  # ceil(2 ln 5 / 0.2^2)
    exact = sum(math.comb(81, f) * 0.4**f * 0.6 ** (81 - f) for f in range(41, 82))
    assert [test.verdict for test in tests].count(wrong) / runs == pytest.approx(exact, abs=0.009)


@pytest.mark.parametrize("rate", [0.0, 0.3, 0.4, 0.45, 0.5, 0.9, 1.0])
def test_sprt_expects_the_length_it_takes(rate):
    rng, settings = random.Random(3), (0.4, 0.5, 0.01, 0.02)
    mean = statistics.fmean(finish(ss.SPRT(*settings), rate, rng).n for _ in range(500))
    assert ss.SPRT(*settings).expected_trials(rate) == pytest.approx(mean, rel=0.12)


def test_fixed_length_uses_hoeffdings_threshold():
    # 100 * (0.1 + sqrt(ln 20 / 200)) = 22.24
    for failures, verdict in [(22, ss.Verdict.ACCEPT), (23, ss.Verdict.REJECT)]:
        test = ss.FixedLength(0.1, 0.3, n=100)
        for trial in range(100):
            assert test.expected_trials() == 100 - trial
            test.update(trial < failures)
        assert test.verdict is verdict


@pytest.mark.parametrize("kind", [ss.SPRT, ss.FixedLength])
def test_fractions_count_and_a_verdict_is_final(kind):
    test = kind(0.1, 0.3)
    while not test.update(0.125):
        pass
    n = test.n
    assert test.failures == n / 8
    assert [test.update(1) for _ in range(500)][-1] is ss.Verdict.ACCEPT
    assert test.n == n


@pytest.mark.parametrize("kind", [ss.SPRT, ss.FixedLength])
def test_bad_input_is_named(kind):
    with pytest.raises(ValueError, match="p0 must be below p1"):
        kind(0.2, 0.2)
    with pytest.raises(ValueError, match="alpha"):
        kind(0.1, 0.2, alpha=0)
    test = kind(0.1, 0.2)
    for bad in (math.nan, None, 1.5, -1, "1"):
        with pytest.raises(ValueError, match="failed"):
            test.update(bad)
    assert test.n == 0
