import os

import numpy as np
import pytest

from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.errors import UserError
from labelsieve.streams.options import EventOptions

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["I cannot find my wallet", "Someone stole the purse", "What is today's exchange rate?", "Open a new account"]
EVENTS = [{"text": text} for text in TEXTS]


@pytest.fixture(scope="module")
def encoding():
    try:
        return infer_encoding(EVENTS, [], EventOptions(text_model=MODEL))
    except UserError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def test_texts_with_one_meaning_and_no_common_word_are_closest(encoding):
    x = encoding.encode(EVENTS)
    assert [(field.kind, field.width) for field in encoding.fields] == [("sentence", 384), ("text", 1024)]
    assert (x[1:, :384] @ x[0, :384]).argmax() == 0
    assert not encoding.encode([{}, {"text": " "}, {"text": {"a": 1}}]).any()


def test_a_model_loads_from_a_folder(encoding, tmp_path):
    sentence_model(MODEL)._model.save(str(tmp_path), create_model_card=False)
    from_folder = infer_encoding(EVENTS, [], EventOptions(text_model=str(tmp_path)))
    assert np.allclose(from_folder.encode(EVENTS), encoding.encode(EVENTS), atol=1e-5)


def test_a_stored_encoding_cannot_choose_the_model_to_load(encoding):
    assert Encoding.from_json(encoding.to_json(), EventOptions(text_model=MODEL)).fields == encoding.fields
    with pytest.raises(ValueError, match=r"another events\.text_model"):
        Encoding.from_json(encoding.to_json(), EventOptions())


@pytest.mark.parametrize("folder", ["missing", "."])
def test_a_wrong_model_is_reported_before_any_text_arrives(tmp_path, folder):
    with pytest.raises(UserError, match="text_model"):
        infer_encoding([], [], EventOptions(text_model=str(tmp_path / folder)))


@pytest.mark.parametrize("repeats", [40, 4000])
def test_a_long_text_is_not_judged_by_its_start_and_takes_at_most_four_parts(encoding, repeats, monkeypatch):
    model, counts = sentence_model(MODEL), []
    run = model._run
    monkeypatch.setattr(model, "_run", lambda texts: counts.append(len(texts)) or run(texts))
    start = "The meeting was moved to the afternoon. " * repeats
    stolen, rate = encoding.encode([{"text": start + f"{text}. " * 40} for text in TEXTS[1:3]])[:, :384]
    assert counts[0] <= 2 * 4
    assert (stolen - rate) @ np.subtract(*encoding.encode(EVENTS[1:3])[:, :384]) > 0.2


def test_a_released_encoding_still_reads_the_start_and_counts_the_text_as_one_field(encoding):
    released = Encoding.from_json(encoding.to_json().replace(b',"whole":true', b""), EventOptions(text_model=MODEL))
    start = "The meeting was moved to the afternoon. " * 40
    stolen, rate = released.encode([{"text": start + text} for text in TEXTS[1:3]])[:, :384]
    np.testing.assert_allclose(stolen, rate, atol=1e-5)
    np.testing.assert_allclose(released.encode(EVENTS), encoding.encode(EVENTS), atol=1e-5)
    assert (len(set(released.column_fields)), len(set(encoding.column_fields))) == (1, 2)
    assert released.fields[1].outdated_by(encoding.fields[1])
