"""The samples hold trees of river 0.27, which later versions of river cannot read."""

import io
import itertools
import pickle

import pytest
from river import datasets

from streamsel.migrations import load_estimator
from streamsel.river import ChampionClassifier
from tests.migrations.samples import content, sample

pytestmark = pytest.mark.oldest_river


def test_format_1_keeps_its_models_and_goes_on():
    loaded = pickle.loads(pickle.dumps(load_estimator(io.BytesIO(content("estimator.pickle.xz")))))
    assert type(loaded) is ChampionClassifier
    assert [(event.candidate, event.spent) for event in loaded.history] == [(1, 900)]
    assert (loaded.updates, loaded.best_model.class_counts) == (7134, {False: 1974, True: 1593})
    for x, y in itertools.islice(datasets.Bananas(), 3567, None):
        loaded.learn_one(x, y)
    assert [event.candidate for event in loaded.history] == [1, 0]


def test_format_2_keeps_its_history_and_goes_on():
    saved = sample("estimator.json.xz", 2)
    model = pickle.loads(content("estimator.pickle.xz", 2))
    assert model.updates == saved["updates"]
    assert [event.candidate for event in model.history] == [
        e["candidate"] for e in saved["history"]
    ]
    for x, y in itertools.islice(datasets.Bananas(), 2000, None):
        model.learn_one(x, y)
    assert [event.candidate for event in model.history] == [1, 0]
