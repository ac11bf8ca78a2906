"""Classes come back as they were given."""

from itertools import chain

import numpy as np
import pytest

from labelsieve import Model, Sieve, UserError
from labelsieve.service.jobs.predict import predict_file
from labelsieve.streams.files.write import write_rows

FROZEN = {"model": {"strategy": "frozen"}}
EVENTS = [{"size": size} for size in (1, 21, 2, 22, 3, 23, 4, 24, 5, 25)]


def taught(pair, **settings):
    sieve = Sieve(**FROZEN, **settings)
    sieve.teach(EVENTS, [*pair] * 5)
    return sieve


def assert_same(found, expected):
    """To Python, 1, 1.0 and True are equal."""
    assert list(map(repr, found)) == list(map(repr, expected))


@pytest.mark.parametrize(
    "given", [(0, 1), (False, True), (1.0, 2.5), ("0", "1"), (" low", "1.0"), (2**70, "other")], ids=str
)
def test_classes_keep_their_type_everywhere_and_through_files(given, tmp_path):
    as_numpy = given if given[1] == "other" else np.array(given)
    taught(as_numpy, decisions={"probabilities": 2}).save(tmp_path / "state")
    sieve = Sieve.load(tmp_path / "state")
    sieve.model().save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    assert_same(model.classes, given)
    assert_same(model.probabilities(EVENTS)[0], given)
    for predictions in sieve.process(EVENTS), model.predict(EVENTS), list(model.predictions(EVENTS)):
        assert_same([each.prediction for each in predictions], given * 5)
        assert_same(predictions[0].probabilities, given)
    examples = sorted(sieve.examples(), key=lambda each: each["id"])
    assert_same([each["label"] for each in examples], given * 5)
    assert_same([each["votes"][0]["label"] for each in examples], given * 5)


@pytest.mark.parametrize("classes", [[1, 2], np.array([1, 2]), [1.0, 2.0]], ids=repr)
def test_declared_classes_set_the_type(classes):
    sieve = taught(["1", "2"], labels={"classes": classes})
    assert_same(sieve.model().classes, np.array(classes).tolist())


def test_a_renamed_class_takes_the_new_type_and_a_merged_one_keeps_its_own():
    sieve = taught(["low", "1"])
    sieve.rename_class("low", np.int64(0))
    sieve.rename_class("1", 1)
    assert_same([each.prediction for each in sieve.process(EVENTS)], [0, 1] * 5)
    sieve.rename_class(0, "1")
    assert_same([each["label"] for each in sieve.examples()], [1] * 10)


def test_a_refused_label_sets_no_type():
    sieve = Sieve(**FROZEN)
    with pytest.raises(UserError, match="refused"):
        sieve.learn({"unknown": "1"})
    sieve.teach(EVENTS, [0, 1] * 5)
    assert_same(sieve.model().classes, [0, 1])


def test_true_and_one_stay_two_classes():
    assert len(taught([1, True]).model().probabilities(EVENTS)[0]) == 2


def test_a_model_of_text_classes_can_be_given_types_and_lose_them():
    model = taught(["0", "1"]).model().typed_like([1])
    assert_same([each.prediction for each in model.predict(EVENTS)], [0, 1] * 5)
    assert_same(model.typed_like([]).classes, ["0", "1"])


def test_the_predict_command_writes_classes_as_text(tmp_path):
    taught([0, 1]).model().save(tmp_path / "model")
    write_rows(tmp_path / "events.jsonl", EVENTS)
    said = chain.from_iterable(predict_file(Model.load(tmp_path / "model"), tmp_path / "events.jsonl", "utf-8"))
    assert [each.prediction for each in said] == ["0", "1"] * 5
