"""A quick part of the situations benchmark, on made-up streams and the shipped pool."""

import random
from functools import cache

import numpy as np
import pytest

from benchmarks.situations.catalogue import SITUATIONS
from benchmarks.situations.interfaces import Played, play
from benchmarks.situations.script import Script
from benchmarks.situations.verdict import Measures, Verdict

NOISE = 0.01
"""One short run differs from the next by about this much."""


@cache
def clean(kind):
    draw = random.Random(0)
    if kind == "texts":
        words = ["".join(draw.choices("abcdefghijklmnop", k=6)) for _ in range(230)]
        topics = [draw.randrange(3) for _ in range(1500)]
        texts = (
            " ".join(draw.choices(words[10 * t : 10 * t + 10], k=3) + draw.choices(words[30:], k=5)) for t in topics
        )
        return Script.of([{"text": x, "label": f"t{y}"} for x, y in zip(texts, topics, strict=True)], 1500, seed=0)
    x = np.random.default_rng(0).normal(size=(5000, 4))
    labels = np.select([x[:, 0] + x[:, 1] > 1, x[:, 0] - x[:, 1] > 0], ["rare", "left"], "right")
    events = [
        dict(zip("abcd", row, strict=True)) | {"label": str(y)} for row, y in zip(x.tolist(), labels, strict=True)
    ]
    return Script.of(events, 4000, seed=0) if kind == "long" else Script.of(events[:2500], 2000, seed=0)


@pytest.mark.parametrize(
    ("situation", "kind", "interface"),
    [
        ("import-sorted-by-class", "short", "daemon"),
        ("one-class-imported", "short", "python"),
        ("keys-swapped-for-7-answers", "long", "replay"),
        ("keys-swapped-for-30-answers", "long", "daemon"),
        ("ids-name-entities", "short", "daemon"),
        ("every-event-sent-twice", "short", "python"),
        ("texts-share-a-footer", "texts", "replay"),
        ("texts-fill-in-templates", "texts", "python"),
        ("half-are-copies-and-answers-lag", "long", "replay"),
        ("fields-are-renamed", "long", "python"),
    ],
)
def test_the_situation_meets_the_five_conditions(situation, kind, interface):
    make, allowance, spends = SITUATIONS[situation]
    run, twin = ([Measures.of(script, play(script, interface))] for script in make(clean(kind)))
    assert Verdict.of(run, twin).failures(allowance + NOISE, spends) == [], (run, twin)


def test_the_verdict_names_each_condition_that_a_bad_run_breaks():
    script = clean("short")
    good = play(script, "python")
    idle = play(script.with_settings(budget="2%"), "python").status
    bad = Played([(row.label if at % 2 else "wrong", 0.99) for at, row in enumerate(script.rows)], idle)
    runs, twins = ([Measures.of(script, each)] * 3 for each in (bad, good))
    assert Verdict.of(runs, twins).failures(0.01) == ["error", "spending", "coverage", "calibration"]
    assert Verdict.of(twins, twins).failures(0) == []
