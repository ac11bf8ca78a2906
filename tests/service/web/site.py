"""A daemon with its HTTP server, in this process."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import urllib3

from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.service.web.server import serving
from tests.logs import bodies
from tests.waiting import eventually
from tools.broker.broker import HOST, free_ports


class Site:
    def __init__(self, stack, role="all", **settings):
        http = {"port": free_ports(1)[0]} | settings.pop("http", {})
        self.settings = Settings(**{"budget": "10%", "model": {"strategy": "frozen"}, "http": http, **settings})
        self.log, self.url = stack.enter_context(open_transport(self.settings)), f"http://{HOST}:{http['port']}"
        self._role, self._running = role, stack.enter_context(ExitStack())
        self.start()

    def start(self):
        self.daemon = Daemon(self.settings, self._role)
        self.link = self._running.enter_context(serving(self.settings, self.daemon)).link
        self.token = self.link and self.link.partition("#token=")[2]
        running = self._running.enter_context(ThreadPoolExecutor(1)).submit(self.daemon.run)
        self._running.callback(self.daemon.stop)
        eventually(lambda: (running.done() and running.result()) or self.daemon.status().ready)

    def stop(self):
        self._running.close()

    def call(self, path, body=None, **headers):
        """The status and the reply. A header of None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | {
            key.replace("_", "-"): each for key, each in headers.items()
        }
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        response = urllib3.request(
            "GET" if body is None else "POST",
            self.url + path,
            body=content,
            headers={key: each for key, each in headers.items() if each is not None},
            retries=False,
            timeout=60,
        )
        return response.status, response.json() if "json" in response.headers[
            "Content-Type"
        ] else response.data.decode()

    def ok(self, path, body=None):
        status, reply = self.call(path, body)
        assert status == 200, reply
        return reply

    def send(self, topic, messages):
        """Returns once the daemon has dealt with them."""
        self.ok(f"/v1/{topic}", messages)
        eventually(self.daemon.caught_up)

    def topic(self, short):
        return bodies(self.log, self.settings.topic(short))
