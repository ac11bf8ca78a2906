"""The check that the batch decoder is held to, in a property test and by the fuzzer."""

import msgspec
import numpy as np

from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.options import EventOptions

OPTIONS = EventOptions(max_bytes=8000, max_depth=4, max_fields=12, max_vector_length=60)
VECTOR = b"[%s]" % b", ".join(b"%d.5" % number for number in range(40))
ORDINARY = [b'{"id": "e%d", "n": %d, "s": "w%d", "v": %s}' % (row, row, row % 2, VECTOR) for row in range(4)]
_ENCODING = infer_encoding(list(map(msgspec.json.decode, ORDINARY * 5)), [], OPTIONS)


def assert_decoders_agree(value):
    """Returns whether the batch decoder took it. What it declines goes to the other, so it cannot reject wrongly."""
    decoder, values = Decoder(OPTIONS), [*ORDINARY, value]
    batch = BatchDecoder(decoder, OPTIONS).from_json(values)
    if batch is None:
        return False
    ids, events, texts = zip(*map(decoder.event, values), strict=True)
    assert (list(batch.ids), list(texts)) == (list(ids), values)
    np.testing.assert_array_equal(_ENCODING.encode(batch.events), _ENCODING.encode(events))
    return True
