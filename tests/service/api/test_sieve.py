import copy
import itertools
from collections import deque
from datetime import date

import numpy as np
import pytest
import structlog
from river import checks, datasets, evaluate, metrics

import labelsieve
from labelsieve import ActiveClassifier, Model, Sieve, UserError
from tests.service.world import two_blobs

FROZEN = {"model": {"strategy": "frozen"}}


def run(sieve, events):
    """All predictions and requests. An event's "label" is never a feature."""
    predictions, requests = [], []
    for start in range(0, len(events), 50):
        predictions += sieve.process(events[start : start + 50])
        requests += (new := sieve.take_requests())
        sieve.learn({request.id: request.event["label"] for request in new})
    return predictions, requests


def test_the_loop_learns_within_its_budget_and_prints_nothing(capsys, monkeypatch):
    structlog.reset_defaults()  # As in a new program; other tests leave it configured.
    monkeypatch.setenv("LABELSIEVE_BUDGET", "100%")
    sieve, events = Sieve(budget="5%", **FROZEN), two_blobs(1000)
    predictions, requests = run(sieve, events)
    wrong = [said.prediction != event["label"] for said, event in zip(predictions, events, strict=True)]
    assert 60 <= len(requests) <= 70
    assert np.mean(wrong[500:]) < 0.08
    assert sieve.status().figures.served.low <= np.mean(wrong) <= sieve.status().figures.served.high
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_saved_sieve_and_a_saved_model_go_on_alike(tmp_path, task):
    events = [each | {"label": each["a"]} if task == "regression" else each for each in two_blobs(500)]
    sieve = Sieve(budget="10%", task=task, **FROZEN)
    run(sieve, events[:150])
    sieve.save(tmp_path / "state")
    run(sieve, events[150:300])
    sieve.process(events[300:350])
    sieve.save(tmp_path / "state")
    sieve.model().save(tmp_path / "model")
    alone = Model.load(tmp_path / "model").predict(events[350:400])
    (predictions, requests), (again, requested_again) = (
        run(each, events[350:]) for each in (sieve, Sieve.load(tmp_path / "state"))
    )
    assert alone == predictions[:50]
    assert [each.id for each in requests] == [each.id for each in requested_again]
    assert [each.prediction for each in again] == pytest.approx([each.prediction for each in predictions], abs=1e-3)


def test_teaching_takes_numpy_and_dates_and_costs_no_budget():
    sieve = Sieve(**FROZEN)
    with pytest.raises(UserError, match="no model yet"):
        sieve.model()
    sieve.teach([{"x": np.float32(x), "v": np.ones(3), "day": date(2024, 1, 1)} for x in range(10)], np.arange(10) > 4)
    (low,), (high,) = (sieve.model().probabilities([{"x": x, "v": [1, 1, 1], "day": "2024-01-01"}]) for x in (0, 9))
    assert low[False] > 0.5 > high[False]
    assert sum(sieve.status().requests.values()) == 0


def test_bad_input_names_its_cause_and_loses_no_good_label():
    sieve = Sieve(budget="10%", **FROZEN)
    for events, cause in (({"a": 1}, "list of events"), ([{"a": 1}, {"a": object()}], "event 1 .* object")):
        with pytest.raises(UserError, match=cause):
            sieve.process(events)
    assert sieve.status().events == 0
    sieve.process(two_blobs(50))
    first, second, *_ = (request.id for request in sieve.take_requests())
    with pytest.raises(UserError, match="2 of 3 labels were refused"):
        sieve.learn({first: float("nan"), "unknown": "up", second: "up"})
    assert sieve.status().label_counts == {"up": 1}
    with pytest.raises(ValueError, match="budgit"):
        Sieve(budgit="3%")


def test_every_public_name_can_be_imported():
    assert [getattr(labelsieve, name).__name__ for name in labelsieve.__all__] == labelsieve.__all__


def test_rivers_evaluation_gives_only_the_labels_that_were_asked_for():
    model = ActiveClassifier(budget="10%", advance=5, strategy="frozen")
    *_, last = evaluate.iter_progressive_val_score(datasets.Phishing().take(600), model, metrics.Accuracy(), delay=10)
    assert 55 <= last["Samples used"] <= 65
    assert last["Accuracy"].get() > 0.8
    x, _ = next(iter(datasets.Phishing()))
    assert copy.deepcopy(model).predict_proba_one(x) == pytest.approx(model.predict_proba_one(x), abs=1e-4)


def test_the_active_classifier_keeps_its_ceiling_and_its_open_requests_through_a_copy():
    model, asked = ActiveClassifier(budget="5%", advance=3, strategy="frozen"), []
    for seen, (x, y) in enumerate(datasets.Phishing().take(300), 1):
        if model.query_one(x)[1]:
            asked.append((x, y))
        assert len(asked) <= 3 + 0.05 * seen
    model = copy.deepcopy(model)
    for x, y in asked:
        model.learn_one(x, y)
    assert model.predict_proba_one(x).keys() == {True, False}
    assert model._model._loop.learner.status().outcomes["learned"] == len(asked) > 12


@pytest.mark.parametrize("strategy", ["frozen", pytest.param("ntk", marks=pytest.mark.long)])
def test_rivers_own_checks_pass_with_none_skipped(strategy):
    model = ActiveClassifier(strategy=strategy)
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize(("budget", "distilled"), [("1000/day", True), ("1%", False)])
def test_the_model_is_distilled_where_it_will_score_many_events(tmp_path, budget, distilled):
    events, seconds = two_blobs(6000), itertools.count()
    sieve = Sieve(budget=budget, model={"members": ("plain",)}, clock=lambda: next(seconds))
    for start in range(1000, 6000, 500):
        sieve.process(events[start : start + 500])
    sieve.teach(events[:1000], [event["label"] for event in events[:1000]])
    sieve.model().save(tmp_path / "model")
    assert (b"student/" in (tmp_path / "model").read_bytes()) == distilled
    predictions = Model.load(tmp_path / "model").predict(events)
    # In the same batches: on older torch the last digit of a confidence depends on their size.
    assert predictions[:2000] == sieve.process(events[:2000])
    assert np.mean([said.prediction != event["label"] for said, event in zip(predictions, events, strict=True)]) < 0.05


def test_events_may_come_in_any_iterable():
    events, sieve = two_blobs(2500), Sieve(**FROZEN)
    sieve.teach(events[:50], [event["label"] for event in events[:50]])
    predict = sieve.model().predict
    assert predict(events) == predict(deque(events)) == predict(iter(events)) == predict(tuple(events))
