"""A client for the few calls that the bridge makes to Label Studio."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from labelsieve.service.labelling.bridging import UnavailableError, checked_address, failure_to_reach
from labelsieve.streams.errors import UserError

REQUEST_SECONDS = 60
_PAGE = 200
_TRANSIENT = (408, 429)


class Project(msgspec.Struct):
    id: int
    created_at: str
    title: str | None = None


class Annotation(msgspec.Struct):
    id: int
    updated_at: datetime
    result: list[dict[str, Any]] | None = None
    was_cancelled: bool = False
    completed_by: Any = None
    created_username: str | None = None
    """Such as `Ana Lee ana@example.com, 3`."""


class Task(msgspec.Struct):
    id: int
    data: dict[str, Any]
    annotations: list[Annotation] = []


class _Tasks(msgspec.Struct):
    tasks: list[Task]
    total: int


class _Projects(msgspec.Struct):
    results: list[Project]


class _Access(msgspec.Struct):
    access: str


class LabelStudio:
    def __init__(self, url: str, token: str) -> None:
        self.url = checked_address("Label Studio", url, token)
        self._token = token
        # A personal access token is a JWT, which buys access tokens. A legacy token is sent as it is.
        self._personal = token.count(".") == 2
        self._authorization = None if self._personal else f"Token {token}"
        # No retries, which could import twice, and no redirects, which could take the token elsewhere.
        self._pool = urllib3.PoolManager(retries=False, timeout=urllib3.Timeout(connect=10, read=REQUEST_SECONDS))
        self.clock = datetime.now(UTC)
        """The server's time at its last reply."""

    def project(self, number: int) -> Project:
        return self._call("GET", f"/api/projects/{number}/", Project)

    def find_project(self, title: str) -> Project | None:
        query = urlencode({"title": title, "page_size": 100, "ordering": "id"})
        projects = self._call("GET", f"/api/projects/?{query}", _Projects).results
        return min((each for each in projects if each.title == title), key=lambda each: each.id, default=None)

    def create_project(self, title: str, form: str) -> Project:
        return self._call("POST", "/api/projects/", Project, {"title": title, "label_config": form})

    def import_tasks(self, project: Project, data: Sequence[dict[str, Any]]) -> None:
        self._call("POST", f"/api/projects/{project.id}/import", msgspec.Raw, [{"data": each} for each in data])

    def tasks(self, project: Project, changed_since: datetime | None = None) -> Iterator[Task]:
        """Pages go by id, not by number: a deletion during the scan would shift a task out of sight."""
        recent = [_greater("updated_at", "Datetime", f"{changed_since:%Y-%m-%dT%H:%M:%S.%fZ}")] if changed_since else []
        last = 0
        while True:
            filters = {"conjunction": "and", "items": [_greater("id", "Number", last), *recent]}
            view = msgspec.json.encode({"filters": filters, "ordering": ["tasks:id"]}).decode()
            query = {"project": project.id, "fields": "all", "resolve_uri": "false", "page_size": _PAGE, "query": view}
            page = self._call("GET", f"/api/tasks/?{urlencode(query)}", _Tasks)
            identifiers = [task.id for task in page.tasks]
            if identifiers != sorted(identifiers) or min(identifiers, default=last + 1) <= last:
                raise UserError(f"Label Studio at {self.url} does not filter and order tasks as asked.")
            yield from page.tasks
            if len(identifiers) >= page.total or not identifiers:
                return
            last = identifiers[-1]

    def close(self) -> None:
        self._pool.clear()

    def _call[Body](self, method: str, path: str, reply: type[Body], body: object = None) -> Body:
        response = self._send(method, path, body, self._authorization or self._refresh())
        if response.status == 401 and self._personal:
            response = self._send(method, path, body, self._refresh())
        return self._decoded(response, f"{method} {path.partition('?')[0]}", reply)

    def _refresh(self) -> str:
        response = self._send("POST", "/api/token/refresh/", {"refresh": self._token}, None)
        self._authorization = f"Bearer {self._decoded(response, 'the token refresh', _Access).access}"
        return self._authorization

    def _send(self, method: str, path: str, body: object, authorization: str | None) -> urllib3.BaseHTTPResponse:
        headers = {"Content-Type": "application/json"} | ({"Authorization": authorization} if authorization else {})
        content = None if body is None else msgspec.json.encode(body)
        try:
            response = self._pool.request(method, self.url + path, body=content, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise failure_to_reach("Label Studio", self.url, error) from None
        try:
            self.clock = parsedate_to_datetime(response.headers.get("Date", ""))
        except ValueError:
            self.clock = datetime.now(UTC)
        return response

    def _decoded[Body](self, response: urllib3.BaseHTTPResponse, call: str, reply: type[Body]) -> Body:
        """Errors never quote the reply, which may quote an event."""
        status = response.status
        problem = f"Label Studio at {self.url} answered {status} to {call}."
        if status >= 500 or status in _TRANSIENT:
            raise UnavailableError(problem)
        if status >= 300:
            raise UserError(f"{problem} {self._advice(status, call)}")
        try:
            return msgspec.json.decode(response.data, type=reply)
        except msgspec.DecodeError:
            raise UserError(f"{problem} The reply is not Label Studio's; check the address.") from None

    def _advice(self, status: int, call: str) -> str:
        if status == 401:
            legacy = "" if self._personal else " Legacy tokens are off by default; use a personal access token."
            return f"The token in LABEL_STUDIO_API_KEY is wrong, revoked or expired.{legacy}"
        if status == 400 and call.endswith("/import"):
            return "The project's labelling config must use only $text and fields of $event that every event has."
        if status < 400:
            return "Give the address that it redirects to."
        return "Check the address, the project's number and what the token's user may do."


def _greater(column: str, kind: str, value: object) -> dict[str, object]:
    return {"filter": f"filter:tasks:{column}", "operator": "greater", "type": kind, "value": value}
