import pytest
from structlog.testing import capture_logs

from labelsieve.streams.decoding.class_labels import ClassNames
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.options import LabelOptions


def resolved(labels, **options):
    return list(map(ClassNames(LabelOptions(**options)).resolve, labels))


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ([1.0, 1, "1", "1.0", " 1 "], "1"),
        ([True, "true", "TRUE"], "true"),
        (["Not spam", " not  SPAM\n", "not\u00a0spam"], "Not spam"),
        (["café", "cafe\u0301"], "café"),
    ],
)
def test_spellings_of_one_class_merge_into_the_first(labels, name):
    assert set(resolved(labels)) == {name}


def test_labels_that_only_look_alike_stay_apart():
    labels = ["007", "7", "T", True, 1, "NA", "1.10", "1.1", 2**60, 2**60 + 1]
    assert len(set(resolved(labels))) == len(labels)


def test_a_merge_is_logged_once():
    with capture_logs() as logs:
        resolved(["spam", "Spam", "SPAM", "Spam"])
    assert [(entry["spelling"], entry["into"]) for entry in logs] == [("Spam", "spam")]


def test_known_classes_keep_their_spelling():
    assert ClassNames(LabelOptions(), known=["Fraud"]).resolve("fraud") == "Fraud"


def test_declared_classes_that_differ_in_case_stay_apart():
    assert resolved(["a", "A ", "OK", 1.0], classes=("a", "A", "ok", 1)) == ["a", "A", "ok", "1"]


@pytest.mark.parametrize(
    ("labels", "options", "reason"),
    [
        (["maybe"], {"classes": ("yes", "no")}, "undeclared_class"),
        (["US"], {"classes": ("us", "Us")}, "undeclared_class"),
        (["a", "b", "A", "c"], {"max_classes": 2}, "too_many_classes"),
        ([" "], {}, "bad_label"),
        (["x" * 257], {}, "bad_label"),
        ([float("nan")], {}, "bad_label"),
        ([["a", "b"]], {}, "bad_label"),
    ],
)
def test_a_label_that_names_no_allowed_class_is_refused(labels, options, reason):
    names = ClassNames(LabelOptions(**options))
    for label in labels[:-1]:
        names.resolve(label)
    with pytest.raises(BadMessageError) as caught:
        names.resolve(labels[-1])
    assert caught.value.reason == reason


def test_a_declared_spelling_replaces_one_from_before_the_declaration():
    assert ClassNames(LabelOptions(classes=("spam", "ham")), known=["Spam"]).resolve("Spam") == "spam"
