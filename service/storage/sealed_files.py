"""Files that hold a model or a state: a name, a checksum, a format version and MessagePack. Nothing is pickled."""

from pathlib import Path

import msgspec

from labelsieve.service.storage.chunked import NewerFormatError, Sealed, seal, unseal
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.write import replacing


def write_sealed(path: Path, kind: str, content: object) -> None:
    heading = _heading(kind)
    with replacing(path) as draft:
        draft.write_bytes(heading + (seal("", heading, Sealed(msgspec.msgpack.encode(content))).value or b""))


def read_sealed[Content](path: Path, kind: str, content_type: type[Content]) -> Content:
    heading = _heading(kind)
    try:
        with path.open("rb") as file:
            if file.read(len(heading)) != heading:
                raise UserError(f"{path} is not a labelsieve {kind} file")
            sealed = unseal(heading, file.read())
        if sealed is None:
            raise UserError(f"{path} is damaged or cut short: its checksum is wrong")
        return msgspec.msgpack.decode(sealed.payload, type=content_type)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (NewerFormatError, msgspec.DecodeError) as error:
        raise UserError(f"cannot read {path}: {error}") from None


def _heading(kind: str) -> bytes:
    return f"labelsieve {kind}\n".encode()
