"""Turns a gzipped file, or text in another encoding, into the plain UTF-8 that the readers take."""

import codecs
import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from labelsieve.streams.errors import UserError

UTF8 = "utf-8"
ENCODING_OPTION = "--encoding"
NOT_UTF8 = f"the text is not UTF-8; name its encoding, such as cp1252 or utf-16, with {ENCODING_OPTION}"
_BLOCK_BYTES = 2**20


def is_utf8(encoding: str) -> bool:
    """Raises UserError for a name that is no text encoding."""
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        raise UserError(f"there is no encoding {encoding!r}; try one such as cp1252, utf-16 or shift_jis") from None
    return codecs.lookup(encoding).name in (UTF8, "utf-8-sig")


def utf8_blocks(source: io.BufferedIOBase, encoding: str = UTF8) -> Iterator[bytes]:
    """Whatever has arrived, without waiting for more: the source may be a pipe."""
    blocks = iter(partial(source.read1, _BLOCK_BYTES), b"")
    try:
        yield from blocks if is_utf8(encoding) else map(str.encode, codecs.iterdecode(blocks, encoding))
    except UnicodeError:
        raise UserError(f"the text is not {encoding}; give another {ENCODING_OPTION}") from None


@contextmanager
def unpacked(path: Path, encoding: str) -> Iterator[Path]:
    """A gzip file has its checksum at the end, so it is unpacked whole before any row of it is used."""
    gzipped = path.suffix.lower() == ".gz"
    if is_utf8(encoding) and not gzipped:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="labelsieve-") as folder:
        plain = Path(folder, "plain" + Path(path.stem if gzipped else path.name).suffix)
        try:
            with gzip.open(path) if gzipped else path.open("rb") as source, plain.open("wb") as output:
                output.writelines(utf8_blocks(source, encoding))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"the gzip file is damaged: {error}") from None
        yield plain
