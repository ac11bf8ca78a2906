"""How the API refuses a call."""

from typing import Any

import msgspec
from fastapi import Response

from labelsieve.streams.errors import BadMessageError

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 413: {"Connection": "close"}, 503: {"Retry-After": "1"}}


class ProblemError(Exception):
    def __init__(self, status: int, reason: str, detail: str, index: int | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.body = {"reason": reason, "detail": detail} | ({} if index is None else {"index": index})

    @classmethod
    def of_message(cls, status: int, index: int, error: BadMessageError) -> ProblemError:
        return cls(status, error.reason, error.detail[:1000], index)

    def response(self) -> Response:
        return as_json(self.body, self.status, _HEADERS.get(self.status))


def as_json(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")
