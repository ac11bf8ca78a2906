import pytest

from labelsieve.streams.decoding.numeric_labels import numeric_label
from labelsieve.streams.errors import BadMessageError


@pytest.mark.parametrize(
    ("label", "targets"),
    [(3, (3.0,)), (" -1.5e3 ", (-1500.0,)), (".5", (0.5,)), ([1, "2"], (1.0, 2.0)), ("[1, 2.5]", (1.0, 2.5))],
)
def test_numbers_are_read_however_they_are_written(label, targets):
    assert numeric_label(label, len(targets)) == numeric_label(label) == targets


@pytest.mark.parametrize(
    "label",
    ["cat", "", "1,5", "1_000", "nan", "1e999", float("nan"), 10**400, True, None, {}, [], "[]", [[1]], [0] * 65],
)
def test_anything_else_is_rejected(label):
    with pytest.raises(BadMessageError) as rejection:
        numeric_label(label)
    assert rejection.value.reason == "bad_label"


def test_the_number_of_targets_cannot_change():
    with pytest.raises(BadMessageError, match="earlier labels hold 1"):
        numeric_label([1, 2], width=1)
