"""A Model in scikit-learn's tools."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import inspection, metrics

from labelsieve import Model, Sieve, UserError

FROZEN = {"model": {"strategy": "frozen"}}
# The columns are not in the order of the model's fields.
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["signal", "noise"])
Y = (FRAME["signal"] > 0).astype(int)


def model_of(events, labels, **settings):
    sieve = Sieve(**FROZEN, **settings)
    sieve.teach(events[:60], labels[:60])
    return sieve.model()


@pytest.fixture(scope="module")
def classifier():
    return model_of(FRAME, Y)


def test_arrays_agree_with_the_predictions_of_dicts(classifier):
    rows, chances = FRAME.to_dict("records"), classifier.predict_proba(FRAME)
    assert classifier.classes == classifier.classes_.tolist() == [0, 1]
    assert classifier.predict(FRAME).tolist() == [each.prediction for each in classifier.predict(rows)]
    assert chances[:, 1] == pytest.approx([each[1] for each in classifier.probabilities(rows)], abs=1e-6)
    assert classifier.score(FRAME, Y) == (classifier.predict(FRAME) == Y).mean() > 0.9
    assert (classifier.predict(FRAME[:0]).shape, classifier.predict_proba(FRAME[:0]).shape) == ((0,), (0, 2))
    assert classifier.predict(FRAME[:1] * np.nan)[0] in (0, 1)


@pytest.mark.filterwarnings("error")
def test_scorers_take_it(classifier):
    assert metrics.get_scorer("roc_auc")(classifier, FRAME, Y) > 0.95
    assert metrics.get_scorer("neg_log_loss")(classifier, FRAME, Y) > -0.4
    # Whatever order the learner keeps classes in, it is not the sorted one both times.
    for names in np.array([["z", "m", "a"], ["m", "a", "z"]])[:, np.digitize(FRAME["signal"], [-0.5, 0.5])]:
        model = model_of(FRAME, names)
        assert metrics.get_scorer("roc_auc_ovr")(model, FRAME, names) > 0.9
        assert metrics.get_scorer("accuracy")(model, FRAME, names) > 0.8


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_inspection_finds_the_field_that_matters(task, tmp_path):
    y = Y if task == "classification" else 3 * FRAME["signal"]
    model_of(FRAME, y, task=task).save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    # scikit-learn makes a polars frame an array, without its names.
    for events in FRAME, pl.DataFrame(FRAME.to_dict("list")):
        signal, noise = inspection.permutation_importance(model, events, y, n_repeats=1, random_state=0).importances
        assert signal > 0.3 > 0.1 > abs(noise)
    for events in FRAME, FRAME.to_numpy():
        ((low, middle, high),) = inspection.partial_dependence(model, events, [0], grid_resolution=3)["average"]
        assert low < middle < high > low + 0.5


def test_several_outputs_are_columns():
    y = FRAME * [2, -1]
    assert model_of(FRAME.to_numpy(), y, task="regression").score(FRAME.to_numpy(), y) > 0.9


def test_it_can_be_sent_to_another_process(classifier):
    array = FRAME.to_numpy()
    assert copy.deepcopy(classifier).predict(array).tolist() == classifier.predict(array).tolist()


def test_what_it_cannot_take_is_refused(classifier):
    with pytest.raises(UserError, match="array has 1 column, and the first frame had 2"):
        classifier.predict(FRAME[["signal"]].to_numpy())
    with pytest.raises(UserError, match="none of the model's fields"):
        classifier.predict(FRAME.add_prefix("other "))
    with pytest.raises(UserError, match="give a frame with named columns"):
        model_of(FRAME.to_dict("records"), Y).predict(FRAME.to_numpy())
    with pytest.raises(UserError, match="teach a Sieve"):
        classifier.fit(FRAME, Y)
