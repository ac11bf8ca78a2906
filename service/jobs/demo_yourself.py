"""The demo in which the visitor labels: made-up support messages, which anybody can sort."""

import random
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

import msgspec

from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import HttpOptions, Settings
from labelsieve.service.topics import open_transport
from labelsieve.service.web.server import serving
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.messages import Message
from labelsieve.streams.options import LabelOptions

_EVENTS_PER_SECOND = 20
_TEAMS = {
    "billing": ("Money: charges, invoices and refunds", ["invoice", "refund", "direct debit", "receipt", "last bill"]),
    "delivery": ("Where an order is", ["parcel", "courier", "tracking link", "shipment", "pickup point"]),
    "account": ("Signing in, and personal details", ["password", "login", "profile", "security code", "username"]),
}
_OPENINGS = ["Help with my", "Something is wrong with the", "A question about the", "Still no news on my"]
_ENDINGS = ["Thanks!", "This is urgent.", "I have written before.", "Please call me back.", ""]


def label_yourself(port: int, stop: threading.Event) -> None:
    with ExitStack() as stack:
        settings = Settings(
            name="demo",
            budget="3%",
            data_dir=Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="labelsieve-demo-"))),
            http=HttpOptions(port=port),
            labels=LabelOptions(classes=tuple(_TEAMS), descriptions={name: text for name, (text, _) in _TEAMS.items()}),
        )
        log, daemon = stack.enter_context(open_transport(settings)), Daemon(settings, stop=stop)
        served = stack.enter_context(serving(settings, daemon))
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(daemon.run)
        stack.callback(daemon.stop)
        print(f"Sort made-up support messages into three teams at {served.link}")
        print(f"Watch it learn from you at http://{settings.http.host}:{served.port}/  Ctrl-C ends it.", flush=True)
        events = (Message(settings.topic("events"), None, msgspec.json.encode(each)) for each in _messages())
        while not stop.is_set():
            log.append(list(islice(events, _EVENTS_PER_SECOND)))
            stop.wait(1)
        running.result()


def _messages() -> Iterator[Event]:
    draw = random.Random(0)
    for number in count():
        subject = draw.choice(draw.choice(list(_TEAMS.values()))[1])
        text = f"{draw.choice(_OPENINGS)} {subject}. {draw.choice(_ENDINGS)}".strip()
        customer = {"plan": draw.choice(["free", "paid"]), "orders": draw.randint(1, 40)}
        yield {"id": f"m{number}", "message": text, "customer": customer}
