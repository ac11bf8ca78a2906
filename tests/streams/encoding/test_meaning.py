import hashlib
import json
import random
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

from labelsieve.learners.copies import Copies
from labelsieve.service.serving.fitted import columns_of
from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.encoding.excerpts import LONGEST_EXCERPT, excerpt
from labelsieve.streams.encoding.hashing import TEXT_COLUMNS, hash_texts
from labelsieve.streams.encoding.meaning import TABLES
from labelsieve.streams.options import EventOptions

WORDS = ["card", "lost", "payment", "late", "refund", "please", "account", "blocked", "transfer", "why", "my", "is"]
FOREIGN = {
    "German": "meine Karte wurde gestern gesperrt bitte Überweisung warum nicht angekommen Konto",
    "Spanish": "tarjeta perdida quiero devolución porque cuenta bloqueada pago tarde ayuda gracias",
    "Russian": "моя карта потеряна верните деньги почему счёт заблокирован перевод опоздал",
    "Chinese": "我的 卡片 丢了 请退款 为什么 账户 冻结 转账 太慢",
}


def texts_of(words, count=200, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.choices(words, k=7)) for _ in range(count)]


def infer(texts):
    return infer_encoding([{"x": text} for text in texts], [], EventOptions(kinds={"x": "text"}))


def rows(encoding, *texts):
    return encoding.encode([{"x": text} for text in texts])


def hashes(*texts):
    out = np.zeros((len(texts), TEXT_COLUMNS), np.float32)
    hash_texts(texts, out)
    return out


def as_released(encoding):
    """What formats 1 and 2 stored."""
    stored = json.loads(encoding.to_json()) | {"version": 2}
    del stored["fields"][0]["meaning"], stored["fields"][0]["whole"]
    return Encoding.from_json(json.dumps(stored).encode(), EventOptions())


@pytest.fixture(scope="module")
def english():
    return infer(texts_of(WORDS))


def test_texts_with_one_meaning_and_no_common_word_are_closest(english):
    first = rows(english, "my wallet was stolen", "heavy rain tomorrow", "the doctor prescribed pills")
    second = rows(english, "a thief took her purse", "storms are forecast", "medicine from a physician")
    assert (first @ second.T).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_row_has_unit_length_whatever_its_language(english):
    x = rows(english, "my card is lost", "my card заблокирована", FOREIGN["Russian"], "12345", "\0 \ud800", "a" * 5000)
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("language", FOREIGN)
def test_another_language_gets_its_hashes_alone_even_in_an_english_field(english, language):
    text = FOREIGN[language]
    assert np.array_equal(rows(infer(texts_of(text.split())), text), hashes(text))
    assert np.array_equal(rows(english, text), np.pad(hashes(text), ((0, 0), (0, TABLES["english-1"]))))


def test_words_do_not_drown_the_numbers_of_log_lines(english):
    lines = [f"{text} {200 + row}" for row, text in enumerate(texts_of(WORDS))]
    of_prose, of_logs = (np.linalg.norm(rows(each, lines[0])[0, TEXT_COLUMNS:]) for each in (english, infer(lines)))
    assert of_logs < 0.3 < 0.8 < of_prose
    assert english.outdated_by(infer(lines))


def test_labels_can_weigh_meaning_against_spelling(english):
    assert np.bincount(english.column_fields).tolist() == [TEXT_COLUMNS, TABLES["english-1"]]


def test_a_field_that_turns_english_gains_word_vectors_and_none_flaps(english):
    russian = texts_of(FOREIGN["Russian"].split())
    assert infer(russian).outdated_by(english)
    fewer, more = (infer(texts_of(WORDS)[:count] + russian[count:]) for count in (90, 110))
    assert len(fewer.centres) < len(more.centres)
    assert not fewer.outdated_by(more)
    assert not more.outdated_by(fewer)


def test_copies_are_those_of_the_hashes_alone(english):
    texts = texts_of(WORDS, 60)
    texts += [text + " is" for text in texts] + [FOREIGN["Russian"], FOREIGN["Russian"] + "!", FOREIGN["Chinese"], ""]
    found, expected = (
        Copies(columns_of(each)).between(rows(each, *texts), rows(each, *texts))
        for each in (english, as_released(english))
    )
    assert np.array_equal(found, expected)
    assert 1.5 * len(texts) < found.sum() < 4 * len(texts)


def test_an_event_without_the_text_is_a_stranger(english):
    events = [{"x": "my card"}, {"y": "my card"}, {"x": FOREIGN["Chinese"]}]
    assert english.strangers(events, english.encode(events)) == [1]


def test_a_released_encoding_hashes_the_start_as_it_did_and_gives_way_to_a_new_one(english):
    text, released = " ".join(texts_of(WORDS, 100)), as_released(english)
    assert np.array_equal(rows(released, text), hashes(text[:2000]))
    assert released.outdated_by(english)


def test_a_stored_encoding_names_its_table_and_cannot_choose_a_file(english):
    assert b'"table":"english-1"' in english.to_json()
    with pytest.raises(ValueError, match=r"lacks the encoding's table.*\.\./other"):
        Encoding.from_json(english.to_json().replace(b"english-1", b"../other"), EventOptions())


def test_a_released_table_does_not_change():
    folder = files("labelsieve.streams.encoding") / "tables"
    digests = {name: hashlib.sha256((folder / f"{name}.npz").read_bytes()).hexdigest()[:12] for name in TABLES}
    assert digests == {"english-1": "08845682d598"}


def test_the_table_loads_only_for_text_and_without_torch():
    code = """if True:
        import sys
        from labelsieve.streams.encoding.encoder import infer_encoding
        from labelsieve.streams.encoding.meaning import word_vectors
        from labelsieve.streams.options import EventOptions
        for event in {"x": 1.5}, {"x": "my card is lost"}:
            infer_encoding([event], [], EventOptions()).encode([event])
            print(word_vectors.cache_info().currsize, "torch" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["0", "False", "1", "False"]


@pytest.mark.parametrize("sentences", [100, 10_000])
def test_the_end_of_a_long_text_counts(english, sentences):
    start, ends = " ".join(texts_of(WORDS, sentences)), [" heavy rain tomorrow", " the doctor prescribed pills"]
    wet, ill = rows(english, *(start + end * 20 for end in ends))
    towards = (wet - ill) * np.subtract(*rows(english, *ends))
    assert towards[:TEXT_COLUMNS].sum() > 0.01
    assert towards[TEXT_COLUMNS:].sum() > 0.01


def test_an_excerpt_is_bounded_and_spread_over_the_text():
    assert excerpt("a" * LONGEST_EXCERPT) == "a" * LONGEST_EXCERPT
    read = excerpt("".join(letter * 100_000 for letter in "abcd"))
    assert len(read) <= LONGEST_EXCERPT
    assert {read.count(letter) for letter in "abcd"} == {LONGEST_EXCERPT // 4 - 1}


@pytest.mark.parametrize("name", ["lost_atm_card", "LostATMCard", "lostAtm__card", "lost atm card"])
def test_a_class_name_is_split_into_words(english, name):
    assert np.array_equal(english.encode_classes([name]), rows(english, "lost atm card"))


def test_a_class_text_goes_into_each_text_field_and_no_other():
    events = [{"n": row % 7, "title": text, "mail": {"body": text}} for row, text in enumerate(texts_of(WORDS))]
    encoding = infer_encoding(events, [], EventOptions())
    expected = encoding.encode([{"title": text, "mail": {"body": text}} for text in ("refund", "7")])
    assert np.array_equal(encoding.encode_classes(["refund", "7"]), expected)
    assert encoding.encode_classes([]).shape == (0, expected.shape[1])


def test_a_class_text_fits_a_field_that_is_sometimes_an_object():
    events = [{"x": {"body": text} if row % 3 == 0 else text} for row, text in enumerate(texts_of(WORDS))]
    encoding = infer_encoding(events, [], EventOptions())
    assert np.array_equal(encoding.encode_classes(["refund"]), encoding.encode([{"x": {"body": "refund"}}]))


def test_classes_have_no_rows_without_a_text_field():
    assert infer_encoding([{"n": 1.5}], [], EventOptions()).encode_classes(["refund"]) is None


def test_word_vectors_need_no_tokenizer_library():
    code = "import sys; sys.modules['tokenizers'] = None; from labelsieve.streams.encoding import meaning; "
    code += "print(meaning.word_vectors('english-1').embed(['unrefundable invoices'])[0].any())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True\n"
