"""Fuzzes the two decoders, or the file readers: `python -m tools.fuzz TARGET [libFuzzer's options]`. Needs atheris."""

import gzip
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["labelsieve"]):
    from labelsieve.streams.decoding.decoder import Decoder
    from labelsieve.streams.encoding.encoder import infer_encoding
    from labelsieve.streams.errors import BadMessageError, UserError
    from labelsieve.streams.files.read import read_rows
    from tests.streams.decoding.decoders import OPTIONS, ORDINARY, assert_decoders_agree

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".csv.gz", ".jsonl.gz", ".parquet", ".arff", ".xlsx")
FILES = (
    b'id,n,s\r\n1,"2,5",a\r\n2,$3,"b ""c"""\r\n',
    b"sep=;\na;b\n1,5;[1]\n",
    b'[{"a": 1}, {"a": [NaN]}]',
    b"@relation r\n@attribute n real\n@attribute label {a,b}\n@data\n1,a\n?,b\n",
    ORDINARY[0],
)


def decoders(data: bytes) -> None:
    assert_decoders_agree(data)
    with suppress(BadMessageError):
        Decoder(OPTIONS).answer(data)
    with suppress(BadMessageError):
        events = [Decoder(OPTIONS).event(data)[1]] * 3
        infer_encoding(events, events, OPTIONS).encode(events)


def files(data: bytes) -> None:
    """The first byte chooses the file's name. Any content must give rows or a UserError."""
    with tempfile.TemporaryDirectory() as folder, suppress(UserError):
        path = Path(folder, "input" + SUFFIXES[sum(data[:1]) % len(SUFFIXES)])
        path.write_bytes(data[1:])
        for rows in read_rows(path, events=OPTIONS):
            list(rows)


def first_inputs(target: str) -> list[bytes]:
    if target == "decoders":
        return [*ORDINARY, b'{"id": "e", "label": [1, NaN], "event": {"at": "2024-01-02T03:04", "tags": ["a"]}}']
    return [
        bytes([number]) + (gzip.compress(content) if suffix.endswith(".gz") else content)
        for number, suffix in enumerate(SUFFIXES)
        for content in FILES
    ]


if __name__ == "__main__":
    target, *options = sys.argv[1:]
    with tempfile.TemporaryDirectory() as corpus:
        for number, content in enumerate(first_inputs(target)):
            Path(corpus, str(number)).write_bytes(content)
        atheris.Setup([sys.argv[0], corpus, *options], {"decoders": decoders, "files": files}[target])
        atheris.Fuzz()
