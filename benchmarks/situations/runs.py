"""Plays one stream under each situation. Worker processes import it, which they cannot do with `__main__`."""

import hashlib
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import load_stream
from benchmarks.harness.watched import events_of
from benchmarks.situations.catalogue import SITUATIONS
from benchmarks.situations.interfaces import play
from benchmarks.situations.script import Script
from benchmarks.situations.verdict import Measures

MOST_EVENTS, LEAST_SPARE = 6000, 1500


def run_stream(data: Path, name: str, seed: int, situations: list[str], interface: str) -> dict[str, list[Measures]]:
    """Each situation's measures and its twin's. A script that several have is played once."""
    events = events_of(load_stream(data, name, seed))
    clean = Script.of(events, min(MOST_EVENTS, (len(events) - LEAST_SPARE) // 1000 * 1000), seed)
    known: dict[bytes, Measures | None] = {}

    def measures(script: Script) -> Measures | None:
        key = hashlib.sha256(repr(script).encode()).digest()
        if key not in known:
            played = play(script, interface)
            known[key] = played and Measures.of(script, played)
        return known[key]

    found = {}
    with threadpool_limits(1):
        for situation in situations:
            pair = SITUATIONS[situation].make(clean)
            if pair and (run := measures(pair[0])) and (twin := measures(pair[1])):
                found[situation] = [run, twin]
    return found
