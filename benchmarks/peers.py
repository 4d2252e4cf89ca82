"""Other ways to search. Each takes draw(), trial(candidate) and a budget, and gives its pick."""

import math

import optuna
from river import bandit, proba


def halving(draw, trial, budget, supply=math.inf):
    """Successive halving over the largest n with n * ceil(log2 n) <= budget."""
    count = 2
    while count < supply and (count + 1) * math.ceil(math.log2(count + 1)) <= budget:
        count += 1
    field = [[0, draw()] for _ in range(count)]
    for rounds_left in range(math.ceil(math.log2(count)), 0, -1):
        each = max(budget // rounds_left // len(field), 1)
        budget -= each * len(field)
        for entry in field:
            entry[0] += sum(trial(entry[1]) for _ in range(each))
        field = sorted(field, key=lambda entry: entry[0])[: math.ceil(len(field) / 2)]
    return field[0][1]


def _bandit(policy, draw, trial, budget, supply):
    """Over the first sqrt(budget) candidates; the most played wins."""
    arms = [draw() for _ in range(math.isqrt(budget) if supply == math.inf else supply)]
    ids, plays = list(range(len(arms))), [0] * len(arms)
    for _ in range(budget):
        arm = policy.pull(ids)
        plays[arm] += 1
        policy.update(arm, not trial(arms[arm]))
    return arms[max(ids, key=plays.__getitem__)]


def thompson(draw, trial, budget, supply=math.inf, seed=0):
    return _bandit(bandit.ThompsonSampling(proba.Beta(), seed=seed), draw, trial, budget, supply)


def ucb(draw, trial, budget, supply=math.inf, seed=0):
    return _bandit(bandit.UCB(delta=1, seed=seed), draw, trial, budget, supply)


def hyperband(draw, trial, budget, supply=math.inf, seed=0):
    """Optuna's pruner, a step being a trial. The best of the longest-run candidates wins."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    longest, tried = max(budget // 20, 9), []
    pruner = optuna.pruners.HyperbandPruner(min_resource=1, max_resource=longest)
    sampler = optuna.samplers.RandomSampler(seed)
    study = optuna.create_study(study_name=str(seed), pruner=pruner, sampler=sampler)
    rungs = {3**power for power in range(20)}  # it prunes only there, and reporting is slow
    while budget and len(tried) < supply:
        run, candidate, total, pruned = study.ask(), draw(), 0, False
        for n in range(1, min(longest, budget) + 1):
            total += trial(candidate)
            if n in rungs:
                run.report(total / n, n)
                if pruned := run.should_prune():
                    break
        budget -= n
        study.tell(run, *([None, optuna.trial.TrialState.PRUNED] if pruned else [total / n]))
        tried.append((-n, total, candidate))
    return min(tried, key=lambda entry: entry[:2])[2]
