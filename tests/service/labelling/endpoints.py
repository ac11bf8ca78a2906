"""Two chat endpoints for `bridge llm`: a mock that fails on demand, and a real server with a small model."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3

from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports


class Mock:
    """`reply` is from an event and the call's body to the model's text, or to a status and headers."""

    def __init__(self):
        self.url, self.calls, self.keys = None, [], set()
        self.reply = lambda event, body: json.dumps({"label": event["truth"]})

    @property
    def events(self):
        return [_event_of(body) for body in self.calls]


def _event_of(body):
    content = body["messages"][-1]["content"]
    return json.loads(content) if content.startswith("{") else {"truth": "yes"}


@contextmanager
def mock_endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            mock.calls.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            mock.keys.add(self.headers["Authorization"])
            reply = mock.reply(_event_of(body), body) if self.path == "/v1/chat/completions" else (404, {})
            status, headers = (200, {}) if isinstance(reply, str) else reply
            with suppress(ConnectionError):
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

        def log_message(self, *_):
            pass

    mock = Mock()
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        mock.url = f"http://{HOST}:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield mock
        finally:
            server.shutdown()


@contextmanager
def real_endpoint(model, log):
    (port,) = free_ports(1)
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host", HOST, "--port", str(port)]
    command += ["--dtype", "float32"]  # Most processors are slow with the model's own type.
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:

        def is_up():
            assert server.poll() is None, log.read_text()[-3000:]
            with suppress(urllib3.exceptions.HTTPError):
                return urllib3.request("GET", f"http://{HOST}:{port}/health", retries=False).status == 200

        try:
            eventually(is_up, seconds=600)
            yield f"http://{HOST}:{port}/v1"
        finally:
            server.kill()
