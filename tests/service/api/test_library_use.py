"""labelsieve inside somebody else's program."""

import logging

import numpy as np
import pytest
import structlog
import torch

from labelsieve import ActiveClassifier, Sieve, UserError
from tests.service.api.test_sieve import run
from tests.service.world import two_blobs


def taught(**settings):
    sieve, events = Sieve(**settings), two_blobs(60)
    sieve.teach(events, [each["a"] if settings.get("task") else each["label"] for each in events])
    return sieve


def test_the_hosts_logging_is_left_as_it_was(capsys):
    structlog.reset_defaults()
    before = list(logging.root.handlers), logging.root.level
    taught().model().predict(two_blobs(1))
    ActiveClassifier().learn_one({"a": 1}, True)
    assert not structlog.is_configured()
    assert (logging.root.handlers, logging.root.level) == before
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": {"members": ["trained", "frozen-finite", "growing"]}},
        {"model": {"goal": "balanced"}},
        {"model": {"strategy": "paper-gd"}},
        {"task": "regression"},
    ],
    ids=str,
)
def test_the_hosts_default_dtype_changes_nothing(settings):
    def decisions():
        sieve = taught(budget="10%", **settings)
        predictions = sieve.process(two_blobs(100, seed=1, prefix="new"))
        return predictions, sieve.take_requests()

    usual = decisions()
    torch.set_default_dtype(torch.float64)
    try:
        assert decisions() == usual
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("settings", [{}, {"task": "regression"}], ids=str)
def test_an_event_with_none_of_the_models_fields_gets_no_prediction(settings):
    sieve, known, foreign = taught(**settings), two_blobs(1)[0], {"colour": "red", "size": 3}
    with pytest.raises(UserError, match="none of the model's fields"):
        sieve.model().predict([foreign])
    for predictions in sieve.model().predict([known, foreign]), sieve.process([known, foreign]):
        assert [(each.prediction is None, each.confidence is None) for each in predictions] == [(0, 0), (1, 1)]
    assert sieve.status().unpredicted == 1


def test_a_river_member_that_cannot_take_the_columns_is_refused_at_the_start():
    with pytest.raises((UserError, ValueError), match=r"MultinomialNB.*negative"):
        Sieve(model={"river": {"words": {"classifier": "naive_bayes.MultinomialNB"}}})


def test_taught_events_take_no_numbers_from_the_stream(tmp_path):
    rows = [{"a": each["a"], "b": each["b"]} for each in two_blobs(260)]
    sieve = Sieve(budget="10%")
    sieve.teach(rows[200:230], [row["a"] > 0 for row in rows[200:230]])
    sieve.save(tmp_path / "state")
    sieve = Sieve.load(tmp_path / "state")
    sieve.teach(rows[230:], [row["a"] > 0 for row in rows[230:]])
    assert [each.id for each in sieve.process(rows[:200])] == [str(number) for number in range(200)]
    requests = sieve.take_requests()
    assert len(requests) > 20
    assert all(request.event == rows[int(request.id)] for request in requests)
    assert sieve.status().outcomes["unrequested"] == 60


@pytest.mark.parametrize(("noise", "least", "most"), [(0.0, 25, 110), (0.3, 25, 170)])
def test_stop_when_sure_in_regression_buys_what_it_needs_and_then_stops(noise, least, most):
    noises = np.random.default_rng(0).normal(scale=noise, size=2000)
    events = [
        {"a": each["a"], "label": 2 * each["a"] + more} for each, more in zip(two_blobs(2000), noises, strict=True)
    ]
    sieve = Sieve(task="regression", budget="10%", quiz_share=0, requests={"stop_when_sure": True})
    predictions, requests = run(sieve, events)
    assert least <= len(requests) <= most
    assert np.std([said.prediction - 2 * events[row]["a"] for row, said in enumerate(predictions) if row > 1500]) < 0.15
