import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.streams.decoding.decoders import ORDINARY, VECTOR, assert_decoders_agree

KEYS = [b'"id"', b'"n"', b'"s"', b'"v"', b'"v"', b'"\\u0076"', b'"new"', b'""']
ODD = [
    b"1e999",
    b"-0",
    b"NaN",
    b"1e-999",
    b"9" * 30,
    b"true",
    b"null",
    b'"\xff"',
    b'"\\ud800"',
    b'"\\"v\\""',
    b"{}",
    b"7",
]
VALUES = st.one_of(
    st.sampled_from([*ODD, VECTOR, VECTOR, b'"word"', b"2.5", b"[" * 9 + b"]" * 9, b"[%s1]" % (b"1," * 70)]),
    st.sampled_from(ODD).map(lambda odd: VECTOR.replace(b"39.5", odd)),
    st.sampled_from(ODD).map(lambda odd: b"[%s]" % odd),
)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(KEYS), VALUES), max_size=4), st.booleans())
def test_what_the_batch_decoder_takes_the_other_takes_and_reads_alike(members, with_vector):
    assert_decoders_agree(b"{%s}" % b", ".join(map(b": ".join, members + [(b'"v"', VECTOR)] * with_vector)))


@pytest.mark.parametrize("key", [b'"v"', b'"\\u0076"'])
@pytest.mark.parametrize("first", [b"[1e999]", b'"\xff"', b"[" * 9 + b"]" * 9])
def test_an_embedding_that_comes_twice_is_left_to_the_other_decoder(key, first):
    assert assert_decoders_agree(ORDINARY[0])
    assert not assert_decoders_agree(b'{"id": "p", %s: %s, "v": %s}' % (key, first, VECTOR))
