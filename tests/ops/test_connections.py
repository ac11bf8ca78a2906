import socket
from urllib.request import urlopen

from labelsieve.ops.http import serve
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import Settings


def test_a_replys_body_does_not_wait_until_its_headers_are_acknowledged(monkeypatch):
    accepted, accept = [], socket.socket.accept

    def accept_and_keep(listening):
        connection, address = accept(listening)
        accepted.append(connection.dup())
        return connection, address

    monkeypatch.setattr(socket.socket, "accept", accept_and_keep)
    with serve("127.0.0.1", 0, Daemon(Settings()).status) as port:
        urlopen(f"http://127.0.0.1:{port}/metrics").close()
    with accepted[0] as connection:
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
