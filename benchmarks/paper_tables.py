"""Tables 21.1 and 21.2 of Bergman and Rivest, and the tests' error rates under slow failures."""

import random

import streamsel as ss
from streamsel.cli import main as streamsel
from tests.selection.test_paper import challenge


def main():
    for reservoir in ("uniform", "normal"):
        for budget, runs in ((1000, 4000), (10_000, 2000)):
            for strategy in ("find-expert", "seq-find-expert"):
                options = f"--strategy {strategy} --reservoir {reservoir} --budget {budget}"
                streamsel(f"simulate {options} --runs {runs}".split(), standalone_mode=False)
    print("Through Selector: 32 trials out, failures ten times slower, alpha = beta = 0.05")
    for kind in (ss.FindExpert, ss.SeqFindExpert):
        strategy, rng = kind(epsilon=0.15, alpha=0.05, beta=0.05), random.Random(0)
        good, bad = (sum(challenge(strategy, p, rng) for _ in range(4000)) for p in (0.1, 0.25))
        print(f"{kind.__name__}: rejects p0 {1 - good / 4000:.2%}, accepts p1 {bad / 4000:.2%}")


if __name__ == "__main__":
    main()
