"""Two Label Studios for the bridge's tests: a real one, and a small imitation for the quick suite."""

import json
import os
import re
import secrets
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from time import sleep
from urllib.parse import parse_qsl, urlsplit

import urllib3

from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports

USER, PASSWORD = "tester@example.com", secrets.token_hex(8)
COLLEAGUE = "colleague@example.com"
_ACCESS_SECONDS = 10
_OFFLINE = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}


class Studio:
    """What a person does in Label Studio, done through its API."""

    def __init__(self, url, expire_access_tokens):
        self.expire_access_tokens = expire_access_tokens
        self.url, self.legacy_token = url, secrets.token_hex(20)
        self.token = None

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Token {self.legacy_token}"}
        response = urllib3.request(method, self.url + path, json=body, headers=headers, retries=False, timeout=60)
        assert response.status < 300, response.data[:500]
        return response.json() if response.data else None

    def tasks(self, project):
        return self.call("GET", f"/api/tasks/?project={project.id}&fields=all&page_size=1000")["tasks"]

    def annotate(self, task, result, skip=False, by_colleague=False):
        body = {"result": result, "was_cancelled": skip} | ({"completed_by": self.colleague} if by_colleague else {})
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", body)

    @cached_property
    def colleague(self):
        return self.call("POST", "/api/users/", {"email": COLLEAGUE, "username": "colleague"})["id"]


@contextmanager
def real_studio(executable, folder):
    studio = Studio(None, lambda: sleep(_ACCESS_SECONDS + 0.5))
    (folder / "quick_expiry.py").write_text(
        "from datetime import timedelta\nfrom core.settings.base import *\nfrom core.settings.label_studio import *\n"
        f"SIMPLE_JWT = {{'ACCESS_TOKEN_LIFETIME': timedelta(seconds={_ACCESS_SECONDS})}}\n"
    )
    (port,) = free_ports(1)
    settings = {"USERNAME": USER, "PASSWORD": PASSWORD, "USER_TOKEN": studio.legacy_token, **_OFFLINE}
    environment = {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(folder)}
    environment |= {"DJANGO_SETTINGS_MODULE": "quick_expiry", "PYTHONUNBUFFERED": "1"}
    options = ["--no-browser", "--enable-legacy-api-token", "--internal-host", HOST, "--port", str(port)]
    command = [Path(executable).absolute(), "start", *options, "--data-dir", folder]
    log = folder / "server.log"
    with log.open("wb") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server:

        def address():
            """Starting takes long enough for another program to take the port, so wait until it names its own."""
            assert server.poll() is None, log.read_text()[-3000:]
            return re.search(r"Starting development server at (http://[\d.:]+)", log.read_text())

        try:
            studio.url = eventually(address, seconds=900)[1]
            studio.token = studio.call("POST", "/api/token/", {})["token"]
            yield studio
        finally:
            server.kill()


@contextmanager
def imitated_studio():
    one_at_a_time, access_tokens = threading.Lock(), set()

    class Handler(BaseHTTPRequestHandler):
        def handle_one(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            address = urlsplit(self.path)
            route = [self.command, *address.path.strip("/").split("/")[1:]]
            arguments = dict(parse_qsl(address.query)), json.loads(content or "null"), self.headers["Authorization"]
            with one_at_a_time:
                status, reply = imitation.answer(route, *arguments)
                body = b"" if reply is None else json.dumps(reply).encode()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PATCH = do_DELETE = handle_one

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        studio = Studio(f"http://{HOST}:{server.server_port}", access_tokens.clear)
        studio.token = "a.personal.token"
        imitation = _Imitation(studio, access_tokens)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield studio
        finally:
            server.shutdown()


class _Imitation:
    def __init__(self, studio, access_tokens):
        self._studio, self._ids = studio, count(1)
        self._projects, self._tasks = {}, {}
        self._access_tokens = access_tokens

    def answer(self, route, query, body, authorization):
        if route == ["POST", "token", "refresh"]:
            access = secrets.token_hex()
            self._access_tokens.add(f"Bearer {access}")
            return (200, {"access": access}) if body["refresh"] == self._studio.token else (401, None)
        if authorization not in self._access_tokens and authorization != f"Token {self._studio.legacy_token}":
            return 401, None
        try:
            return 200, self._act(route, query, body)
        except KeyError:
            return 404, None

    def _act(self, route, query, body):
        stamp = {"id": next(self._ids), "created_at": _now(), "updated_at": _now()}
        match route:
            case ["GET", "projects"]:
                return {"results": [each for each in self._projects.values() if query["title"] in each["title"]]}
            case ["POST", "projects"]:
                return self._projects.setdefault(stamp["id"], body | stamp)
            case ["GET", "projects", number]:
                return self._projects[int(number)]
            case ["POST", "projects", number, "import"]:
                for task, key in zip(body, self._ids, strict=False):
                    self._tasks[key] = (
                        {"predictions": []} | task | stamp | {"id": key, "annotations": [], "project": number}
                    )
                return {"task_count": len(body)}
            case ["GET", "tasks"]:
                found = [task for task in self._tasks.values() if task["project"] == query["project"]]
                for each in json.loads(query["query"])["filters"]["items"] if "query" in query else []:
                    found = [task for task in found if task[each["filter"].split(":")[-1]] > each["value"]]
                return {"tasks": found[: int(query["page_size"])], "total": len(found)}
            case ["POST", "users"]:
                return {"id": 2}
            case ["DELETE", "tasks", number]:
                del self._tasks[int(number)]
            case ["POST", "tasks", number, "annotations"]:
                user = body.get("completed_by", 1)
                by = {"completed_by": user, "created_username": f" {(USER, COLLEAGUE)[user - 1]}, {user}"}
                self._tasks[int(number)]["annotations"].append(body | stamp | by)
                self._tasks[int(number)]["updated_at"] = _now()
                return stamp
            case [method, "annotations", number]:
                owners = {each["id"]: (task, each) for task in self._tasks.values() for each in task["annotations"]}
                task, annotation = owners[int(number)]
                task["updated_at"] = annotation["updated_at"] = _now()
                if method == "DELETE":
                    task["annotations"].remove(annotation)
                else:
                    annotation.update(body)
            case _:
                raise KeyError(route)
        return None


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
