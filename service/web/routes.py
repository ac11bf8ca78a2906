"""The calls under /v1, and the labelling page."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.requests import ClientDisconnect

from labelsieve.ops.advice import advice_for
from labelsieve.ops.rendering import render
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import Settings
from labelsieve.service.web import description
from labelsieve.service.web.access import Guard
from labelsieve.service.web.bodies import read_body
from labelsieve.service.web.description import operation
from labelsieve.service.web.log_calls import LogCalls
from labelsieve.service.web.predicting import Predictor
from labelsieve.service.web.problems import ProblemError, as_json
from labelsieve.streams.decoding.decoder import MAX_LABELLER_LENGTH, labeller_name

_WORKERS, _MOST_WAITING = 4, 200
"""They are its own, so that calls which wait for the log cannot hold up the metrics."""
_MOST_REQUESTS = 1000
_Labeller = Annotated[str | None, Query(max_length=MAX_LABELLER_LENGTH, description="Who is to answer")]


class Api:
    def __init__(self, settings: Settings, daemon: Daemon, token: str | None) -> None:
        """Without a token, every route says that it is off."""
        self._settings, self._daemon = settings, daemon
        self._guard = token and Guard(settings.http, token)
        self._predictor, self._calls = (
            Predictor(settings.events, daemon.present_scorer),
            LogCalls(lambda: daemon.settings),
        )
        self._workers, self._waiting = ThreadPoolExecutor(_WORKERS, "api"), 0

    def add_to(self, app: FastAPI) -> None:
        app.exception_handler(ProblemError)(_refuse)
        if not self._guard:
            for path in ("/label", "/v1/{call}"):
                app.api_route(path, methods=["GET", "POST"], include_in_schema=False)(_switched_off)
            return
        app.exception_handler(RequestValidationError)(self._refuse_parameter)
        app.exception_handler(ClientDisconnect)(lambda *_: Response(status_code=400))
        app.state.labels_in_the_browser = True
        events, answers = description.events(self._settings), description.answers(self._settings)
        for route, path, endpoint, about in (
            (
                app.post,
                "predict",
                self.predict,
                ("Predict events, with no side effect", description.PREDICTIONS, events),
            ),
            (app.post, "events", self.events, ("Append to the events topic", description.APPENDED, events)),
            (app.post, "labels", self.labels, ("Append to the labels topic", description.APPENDED, answers)),
            (app.get, "requests", self.requests, ("Open requests, oldest first", description.REQUESTS, None)),
            (app.get, "task", self.task, ("What a labeller needs to know", description.TASK, None)),
        ):
            route(f"/v1/{path}", operation_id=path, **operation(*about))(endpoint)
        app.get("/label", include_in_schema=False)(self.page)
        app.openapi().setdefault("components", {}).update(description.SECURITY)

    def is_waiting(self) -> bool:
        """For the log."""
        return self._waiting > 0

    def close(self) -> None:
        self._predictor.close()
        self._workers.shutdown(wait=False, cancel_futures=True)
        self._calls.close()

    async def predict(self, request: Request) -> Response:
        return as_json(await self._predictor.predict(await self._body(request)))

    async def events(self, request: Request) -> Response:
        """Replies once they are committed."""
        return as_json({"appended": await self._blocking(self._calls.append_events, await self._body(request))})

    async def labels(self, request: Request) -> Response:
        """Replies once they are committed."""
        return as_json({"appended": await self._blocking(self._calls.append_labels, await self._body(request))})

    async def requests(
        self, request: Request, limit: Annotated[int, Query(ge=0, le=_MOST_REQUESTS)] = 100, labeller: _Labeller = None
    ) -> Response:
        """With `labeller` they are leased to that labeller, whose other leases end."""
        self._admit(request)
        return as_json(await self._blocking(self._calls.open_requests, limit, labeller_name(labeller)))

    async def task(self, request: Request, labeller: _Labeller = None) -> Response:
        self._admit(request)
        task = await self._blocking(self._calls.task, labeller_name(labeller))
        return as_json(task | {"advice": advice_for(self._daemon.status()).sentence})

    def page(self, request: Request) -> Response:
        """It holds no event, and gets them with the token."""
        if self._guard:
            self._guard.check_site(request.headers)
        page = render("label.html", script="label.js", stream=self._settings.name)
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})

    def _admit(self, request: Request) -> None:
        if self._guard:
            self._guard.check(request.headers)

    async def _body(self, request: Request) -> bytes:
        self._admit(request)
        return await read_body(request, self._settings.http.max_body_bytes)

    async def _blocking[Result](self, call: Callable[..., Result], *arguments: Any) -> Result:
        if self._waiting >= _MOST_WAITING:
            raise ProblemError(503, "busy", "too many calls are waiting for the log")
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._workers, call, *arguments)
        finally:
            self._waiting -= 1

    async def _refuse_parameter(self, request: Request, error: RequestValidationError) -> Response:
        try:
            self._admit(request)
        except ProblemError as problem:
            return problem.response()
        detail = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return ProblemError(422, "bad_parameter", detail).response()


async def _refuse(request: Request, problem: ProblemError) -> Response:
    return problem.response()


async def _switched_off() -> Response:
    return ProblemError(404, "switched_off", "beyond the loopback address, this needs http.token to be set").response()
