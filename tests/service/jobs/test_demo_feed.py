import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import pytest

from labelsieve.service.jobs import demo_feed
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from tests.logs import bodies
from tests.waiting import eventually


def test_the_feeder_answers_its_own_requests_and_keeps_off_a_real_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_feed, "_ANSWER_SECONDS", 0)
    settings, stop = Settings(data_dir=tmp_path), threading.Event()
    requests = [b'{"id": "%s", "kind": "learn", "event": {"label": "approve"}}' % each for each in (b"real", b"demo-1")]
    with open_transport(settings) as log, ThreadPoolExecutor(1) as pool:
        log.append([Message("labelsieve.requests", None, each) for each in requests])
        running = pool.submit(demo_feed.feed_until_stopped, settings, log, stop)
        try:
            eventually(lambda: bodies(log, "labelsieve.labels") or running.done())
        finally:
            stop.set()
        running.result()
        assert bodies(log, "labelsieve.labels") == [{"id": "demo-1", "label": "approve", "answered_at": ANY}]
        assert {event["label"] for event in bodies(log, "labelsieve.events")} == {"approve", "decline"}
        demo_feed.feed_until_stopped(settings, log, stop)

    with open_transport(real := Settings(data_dir=tmp_path, name="real")) as log:
        log.append([Message("real.events", None, b'{"id": "e1"}')])
        with pytest.raises(UserError, match="events of your own"):
            demo_feed.feed_until_stopped(real, log, stop)
