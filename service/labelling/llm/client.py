"""Calls an OpenAI-compatible chat endpoint. Errors never quote a reply, which may quote an event."""

from contextlib import suppress
from typing import Any

import msgspec
import urllib3

from labelsieve.service.labelling.bridging import UnavailableError, checked_address, failure_to_reach
from labelsieve.service.labelling.llm.prompt import Question
from labelsieve.streams.errors import UserError

_BUSY, _REFUSED = (408, 409, 429, 502, 503, 529), (400, 413, 422)
_MOST_REPLY_BYTES = 2**20
_TRIAL = Question([{"role": "user", "content": "Say yes."}], ())


class BusyError(UnavailableError):
    def __init__(self, message: str, seconds: float | None) -> None:
        super().__init__(message)
        self.seconds = seconds
        """That the endpoint asks to be left alone."""


class FailedCallError(UnavailableError):
    """The endpoint took the call and gave no reply. From `class_of`, it does reply to a call without the event."""


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class ChatEndpoint:
    """May be shared between threads."""

    def __init__(self, url: str, model: str, key: str, seconds: float, connections: int) -> None:
        self.url, self._model = checked_address("endpoint", url, key).removesuffix("/chat/completions"), model
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        # No retries, which would be paid for, and no redirects, which could take the key elsewhere.
        timeout = urllib3.Timeout(connect=10, read=seconds)
        self._pool = urllib3.PoolManager(maxsize=connections, retries=False, timeout=timeout)
        self._takes_schemas: bool | None = None
        """None until a call has been answered."""

    def class_of(self, question: Question) -> str | None:
        """None if the endpoint refuses this event, or replies with no class."""
        try:
            return self._class_of(question)
        except FailedCallError:
            try:
                self._reply(_TRIAL, strict=False)
            except FailedCallError as error:
                raise UnavailableError(str(error)) from None
            raise

    def close(self) -> None:
        self._pool.clear()

    def _class_of(self, question: Question) -> str | None:
        for strict in (True, False) if self._takes_schemas is None else (self._takes_schemas,):
            if (reply := self._reply(question, strict)) is not None:
                self._takes_schemas = strict
                return question.class_in(reply)
        if self._takes_schemas is None and self._reply(_TRIAL, strict=False) is None:
            raise UserError(f"The endpoint at {self.url} refuses every call. Check the name of the model.")
        return None

    def _reply(self, question: Question, strict: bool) -> str | None:
        body: dict[str, Any] = {"model": self._model, "messages": question.messages}
        if strict:
            label = {"type": "string", "enum": question.classes}
            schema = {"type": "object", "properties": {"label": label}, "required": ["label"]}
            form = {"name": "label", "strict": True, "schema": schema | {"additionalProperties": False}}
            body |= {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": form}}
        response, content = self._post(msgspec.json.encode(body))
        status, problem = response.status, f"The endpoint at {self.url} answered {response.status}."
        if status in _REFUSED:
            return None
        if status in _BUSY:
            raise BusyError(problem, _retry_after(response))
        if status >= 500:
            raise FailedCallError(problem)
        if status >= 300:
            advice = "the key in OPENAI_API_KEY" if status in (401, 402, 403) else "the model, and the address's /v1"
            raise UserError(f"{problem} Check {advice}.")
        try:
            choices = msgspec.json.decode(content, type=_Completion).choices
        except ValueError, RecursionError:
            fault = UserError if self._takes_schemas is None else FailedCallError
            raise fault(f"{problem} The reply is no chat completion; check the address.") from None
        return (choices[0].message.content if choices else None) or ""

    def _post(self, body: bytes) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        try:
            options: dict[str, Any] = {"headers": self._headers, "redirect": False, "preload_content": False}
            with self._pool.request("POST", f"{self.url}/chat/completions", body=body, **options) as response:
                return response, response.read(_MOST_REPLY_BYTES)
        except urllib3.exceptions.ReadTimeoutError:
            raise FailedCallError(f"The endpoint at {self.url} did not reply in time.") from None
        except urllib3.exceptions.HTTPError as error:
            raise failure_to_reach("the endpoint", self.url, error) from None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    with suppress(urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().get_retry_after(response)
    return None
