"""Two made-up streams like those that users have: nested orders, and short texts."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import accumulate
from typing import Any

from benchmarks.harness.workloads import WORKLOADS, Event, Layout

_ROWS_PER_SEED = 20_000
_COUNTRIES = ["DE", "FR", "US", "GB", "BR", "IN", "NG", "JP", "PL", "ES", "MX", "VN"]
_TOPICS = {
    "refund": "refund money back return charged twice cancel reimburse",
    "delivery": "parcel late delivery courier tracking arrived missing shipping",
    "account": "password login locked account email reset access profile",
    "quality": "broken damaged faulty cracked smell torn leaking scratched",
    "billing": "invoice receipt tax address company payment card declined",
    "praise": "great thanks love perfect wonderful happy excellent recommend",
}
_TOPIC_OF = {word: name for name, words in _TOPICS.items() for word in words.split()}
_FILLER = "my the please order is was it and you can have not this for with still today again why when since week help"
_SYLLABLES = ["con", "ter", "ma", "lo", "ri", "pen", "sa", "tion", "de", "ver", "mi", "port", "al", "ing", "ca", "ble"]


@dataclass(frozen=True)
class MessyWorkload(Layout):
    draw: Callable[[random.Random, int], Event]
    truth: Callable[[Mapping[str, Any]], str]

    def events(self, count: int, seed: int) -> list[Event]:
        """Those of a higher seed come later."""
        source, first = random.Random(seed), _ROWS_PER_SEED * seed
        return [self.draw(source, row) for row in range(first, first + count)]

    def labels(self, events: Sequence[Mapping[str, Any]]) -> list[str]:
        return list(map(self.truth, events))


@cache
def _vocabulary() -> tuple[list[str], list[float]]:
    """Common words and 5,000 made-up rare ones, by Zipf's law."""
    source = random.Random(0)
    words = _FILLER.split() + ["".join(source.choices(_SYLLABLES, k=3)) for _ in range(5000)]
    return words, list(accumulate(rank**-1.3 for rank in range(1, len(words) + 1)))


def _sentence(source: random.Random, length: int) -> str:
    words, weights = _vocabulary()
    chosen = source.choices(words, cum_weights=weights, k=length)
    chosen += source.sample(source.choice(list(_TOPICS.values())).split(), 2)
    source.shuffle(chosen)
    return " ".join(chosen).capitalize() + source.choice(".?!")


def _order(source: random.Random, row: int) -> Event:
    return {
        "at": datetime.fromtimestamp(1_700_000_000 + 30 * row + source.random(), UTC).isoformat(),
        "session": f"{source.getrandbits(128):032x}",
        "user": {
            "country": source.choice(_COUNTRIES),
            "age": source.randint(18, 80) if source.random() < 0.8 else None,
            "orders": int(source.expovariate(0.2)),
            "verified": source.random() < 0.7,
        },
        "device": {"os": source.choice(["ios", "android", "web"]), "score": round(source.random(), 3)},
        "amount": round(source.lognormvariate(4, 1), 2),
        "items": [
            {"kind": source.choice(["book", "toy", "phone", "shoe", "card"]), "price": round(source.uniform(1, 300), 2)}
            for _ in range(source.randint(1, 3))
        ],
        "note": _sentence(source, 4) if source.random() < 0.3 else None,
    }


def _is_risky(order: Mapping[str, Any]) -> str:
    user, dearest = order["user"], max(item["price"] for item in order["items"])
    risk = dearest / 300 + order["device"]["score"] + 0.4 * (user["country"] in ("BR", "VN")) - 0.4 * user["verified"]
    return "review" if risk > 1.25 else "accept"


def _order_features(order: Event) -> dict[str, float]:
    user, device = order["user"], order["device"]
    features = {
        f"hour={datetime.fromisoformat(order['at']).hour}": 1.0,
        f"country={user['country']}": 1.0,
        f"os={device['os']}": 1.0,
        "age": (user["age"] or 0) / 50,
        "orders": user["orders"] / 5,
        "verified": float(user["verified"]),
        "score": device["score"],
        "amount": order["amount"] / 100,
        "dearest": max(item["price"] for item in order["items"]) / 100,
    }
    for item in order["items"]:
        features[f"kind={item['kind']}"] = 1.0
    return features | _words(order["note"]) if order["note"] else features


def _words(text: str) -> dict[str, float]:
    return dict.fromkeys(text[:-1].lower().split(), 1.0)


def _message(source: random.Random, row: int) -> Event:
    return {"text": _sentence(source, source.randint(4, 20))}


def _topic(message: Mapping[str, Any]) -> str:
    return next(filter(None, map(_TOPIC_OF.get, _words(message["text"]))))


MESSY_WORKLOADS = {
    "orders": MessyWorkload(60, ["accept", "review"], _order, _is_risky, features=_order_features),
    "text": MessyWorkload(60, list(_TOPICS), _message, _topic, features=lambda event: _words(event["text"])),
}
"""Their records have a key and two headers. `features` is what a peer's user writes by hand."""
EVERY_WORKLOAD = WORKLOADS | MESSY_WORKLOADS
