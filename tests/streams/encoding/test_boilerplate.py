import random

import numpy as np
import pytest

from labelsieve.streams.encoding.boilerplate import find_passages, without
from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.options import EventOptions

FOOTER = " Sent from the help desk. Please do not reply to this address, as nobody reads what arrives there." * 6


def sentences(count, seed=0):
    draw = random.Random(seed)
    words = ["".join(draw.choices("abcdefghijklmnop", k=draw.randint(3, 8))) for _ in range(500)]
    return [" ".join(draw.choices(words, k=8)) for _ in range(count)]


def encoded(texts):
    events = [{"text": text} for text in texts]
    stored = infer_encoding(events, [], EventOptions()).to_json()
    return Encoding.from_json(stored, EventOptions()).encode(events)


def test_ordinary_texts_have_no_passage_even_when_one_is_repeated():
    texts = sentences(300)
    assert find_passages(texts + texts[:1] * 300) == []


@pytest.mark.parametrize("form", ["{}" + FOOTER, FOOTER + " {}", FOOTER * 4 + " {} Thank you very much, the team."])
def test_what_all_texts_share_changes_no_column(form):
    texts = sentences(200)
    np.testing.assert_allclose(encoded([form.format(text) for text in texts]), encoded(texts), atol=1e-6)


def test_which_template_a_text_has_can_still_be_learned():
    forms = ["Your parcel is on its way and will arrive soon: {}", "We could not take the payment for your order: {}"]
    passages = find_passages([forms[row % 2].format(text) for row, text in enumerate(sentences(200))])
    first, second = without(passages, [form.format("hello") for form in forms], stand_ins=True)
    assert first != second
    assert first.endswith("hello")
    assert len(first) < 25
