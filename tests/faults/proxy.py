"""A proxy in front of the test broker, which can act when a chosen request passes, or its reply."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from tools.broker.broker import HOST

PRODUCE, INIT_PRODUCER, ADD_PARTITIONS, ADD_OFFSETS, END_TRANSACTION, COMMIT_OFFSETS = 0, 22, 24, 25, 26, 28


@dataclass
class Trap:
    api: int
    containing: bytes
    on_reply: bool
    action: Callable[[int], bool]
    """Gets the client's port, and returns whether the message may go on. If not, the connection is cut."""
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, port, broker_port):
        self.address = f"{HOST}:{port}"
        self._broker = (HOST, broker_port)
        self._server = socket.create_server((HOST, port))
        self._trap = None
        self._mutex = threading.Lock()
        _in_background(self._accept)

    def set_trap(self, *arguments):
        self._trap = trap = Trap(*arguments)
        return trap

    def close(self):
        _cut(self._server)

    def _accept(self):
        while True:
            client, (_, port) = self._server.accept()
            try:
                broker = socket.create_connection(self._broker)
            except OSError:
                client.close()
                continue
            awaited = {}
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _in_background(self._forward, client, broker, self._on_request, port, awaited)
            _in_background(self._forward, broker, client, self._on_reply, port, awaited)

    def _forward(self, source, target, passes, port, awaited):
        try:
            with source.makefile("rb") as frames:
                while size := frames.read(4):
                    frame = frames.read(int.from_bytes(size))
                    if not passes(frame, port, awaited):
                        return
                    target.sendall(size + frame)
        finally:
            _cut(source)
            _cut(target)
            with suppress(KeyError):  # Its reply will never come, so it waits for another request.
                self._trap = awaited.popitem()[1]

    def _on_request(self, frame, port, awaited):
        with self._mutex:
            trap = self._trap
            if trap is None or int.from_bytes(frame[:2]) != trap.api or trap.containing not in frame:
                return True
            self._trap = None
        if trap.on_reply:
            awaited[frame[4:8]] = trap
            return True
        return self._spring(trap, port)

    def _on_reply(self, frame, port, awaited):
        trap = awaited.pop(frame[:4], None)
        return trap is None or self._spring(trap, port)

    def _spring(self, trap, port):
        try:
            passes = trap.action(port)
        except LookupError:  # The client has hung up already.
            self._trap = trap
            return True
        trap.sprung.set()
        return passes


def _cut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


def _in_background(function, *arguments):
    def run():
        with suppress(OSError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()
