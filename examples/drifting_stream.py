"""The concept changes halfway through a stream, and the champion changes with it."""

import itertools

from river import datasets, evaluate, linear_model, metrics, naive_bayes, preprocessing, tree

import streamsel as ss
from streamsel.river import ChampionClassifier

models = [
    naive_bayes.GaussianNB(),
    preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    tree.HoeffdingTreeClassifier(grace_period=50, delta=0.01),
]
stream = itertools.chain(*(datasets.synth.Agrawal(f, seed=1).take(3000) for f in (0, 6)))

model = ChampionClassifier(models)
print(evaluate.progressive_val_score(stream, model, metrics.Accuracy(), delay=10))
for event in model.history:
    if isinstance(event, ss.Promoted):
        print(f"row {event.spent}: {models[event.candidate]} replaces {models[event.previous]}")
