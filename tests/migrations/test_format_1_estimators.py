import io
import itertools
import pickle

from river import datasets

from streamsel.migrations import load_estimator
from streamsel.river import ChampionClassifier
from tests.migrations.samples import content


def test_a_pickled_estimator_keeps_its_models_and_goes_on():
    loaded = pickle.loads(pickle.dumps(load_estimator(io.BytesIO(content("estimator.pickle.xz")))))
    assert type(loaded) is ChampionClassifier
    assert [(event.candidate, event.spent) for event in loaded.history] == [(1, 900)]
    assert (loaded.updates, loaded.best_model.class_counts) == (7134, {False: 1974, True: 1593})
    for x, y in itertools.islice(datasets.Bananas(), 3567, None):
        loaded.learn_one(x, y)
    assert [event.candidate for event in loaded.history] == [1, 0]
