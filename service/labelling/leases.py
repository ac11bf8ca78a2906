"""Keeps two people from being shown one request, whichever replica or terminal they use.

Each labeller's claims are one record on a compacted topic. Whoever claims a request then reads the topic to its end,
and lets go if somebody else has claimed it too. Of two who race, at least one sees the other.
"""

import hashlib
import random
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec

from labelsieve.service.labelling.following import Follower
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.streams.messages import Message, Request
from labelsieve.streams.transport import Topic, Transport

_TRIES = 4


class _Claims(msgspec.Struct):
    until: float
    requests: set[bytes]
    """Digests, so that no id outlasts a `forget`."""
    format: int = 1


class Leases:
    def __init__(self, settings: Settings, transport: Transport, clock: Callable[[], float] = time.time) -> None:
        self._topic, self._seconds = settings.topic("leases"), settings.requests.lease_seconds
        self._transport, self._clock, self._topics = transport, clock, Follower(settings, transport)
        self._claims: dict[str, _Claims] = {}
        self._has_topic = False
        self.close = self._topics.close

    def take(self, requests: OpenRequests, labeller: str | None, limit: int) -> list[Request]:
        """The requests that this labeller holds, and the oldest free ones up to `limit`. Any others are let go."""
        name, held = labeller or "", list[Request]()
        for attempt in range(_TRIES):
            time.sleep(random.uniform(0, 0.02 * attempt))
            self._refresh()
            mine, theirs = self._held(lambda each: each == name), self._held(lambda each: each != name)
            # Read after the claims: whoever has let a request go had answered it by then.
            requests.refresh()
            free = {
                key: each for each in requests.open_for(labeller) if (key := _key(each)) in mine or key not in theirs
            }
            wanted = set(sorted(free, key=lambda key: key not in mine)[:limit])
            self._write(name, wanted)
            self._refresh()
            lost = (wanted - mine) & self._held(lambda each: each != name)
            if lost:
                self._write(name, wanted - lost)
            if wanted - mine - lost:
                requests.refresh()
            held = [each for key, each in free.items() if key in wanted - lost and each.id in requests.open]
            if len(held) == len(wanted):
                break
        return held

    def keep(self, labeller: str | None, identifier: str, round: int) -> None:
        """Call it before undoing an answer, so that the request does not go to somebody else."""
        self._refresh()
        name = labeller or ""
        self._write(name, self._held(lambda each: each == name) | {_digest(identifier, round)})

    def _held(self, by: Callable[[str], bool]) -> set[bytes]:
        now = self._clock()
        return {key for name, each in self._claims.items() if by(name) and each.until > now for key in each.requests}

    def _write(self, name: str, keys: Iterable[bytes]) -> None:
        """Unless it would hardly change anything, as when a page asks again and again."""
        new, old = _Claims(self._clock() + self._seconds, set(keys)), self._claims.get(name, _Claims(0, set()))
        if new.requests != old.requests or (new.requests and new.until - old.until > self._seconds / 10):
            self._transport.append([Message(self._topic, f"/{name}".encode(), msgspec.msgpack.encode(new))])
            self._claims[name] = new

    def _refresh(self) -> None:
        if not self._has_topic:
            self._transport.create_topics([Topic(self._topic, compacted=True, internal=True)])
            self._has_topic = True
        for record in self._topics.new_records("leases"):
            with suppress(ValueError):
                self._claims[(record.key or b"")[1:].decode()] = msgspec.msgpack.decode(
                    record.value or b"", type=_Claims
                )


def _key(request: Request) -> bytes:
    return _digest(request.id, request.round)


def _digest(identifier: str, number: int) -> bytes:
    return hashlib.blake2b(f"{number}/{identifier}".encode(), digest_size=8).digest()
