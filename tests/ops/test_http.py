import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from labelsieve.ops.http import serve
from labelsieve.ops.status import Status
from tests.service.world import World, two_blobs


def get(port, path, data=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", data) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def scrape(world):
    world.wait(10)
    with serve("127.0.0.1", 0, lambda: Status(True, True, world.scorer.status(), world.learner.status())) as port:
        families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {
        (
            sample.name.removeprefix("labelsieve_"),
            *(sample.labels[name] for name in sorted(sample.labels)),
        ): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_contracts_metrics_match_the_messages():
    world = World(quiz_share=0.3)
    awkward = 'a "b" \\ {c}'
    world.run([each | {"label": awkward} if each["label"] == "up" else each for each in two_blobs(1000, noise=0.3)])
    world.deliver(world.scorer.process(world.records("events", [b"[]"])))
    world.send_labels(b"[]")
    metrics = scrape(world)
    assert metrics["events_total",] == 1000
    assert metrics["rejected_total", "not_an_object"] == 2
    assert metrics["requests_total", "learn"] + metrics["requests_total", "quiz"] == len(world.requests)
    assert metrics["labels_total", "learned"] + metrics["labels_total", "held_out"] == len(world.requests)
    assert metrics["query_rate",] == pytest.approx(len(world.requests) / 1000, rel=0.05)
    assert metrics["open_requests",] == 0
    for series in (("risk", "served"), ("risk", "current"), ("regret",), ("precision", awkward)):
        low, estimate, high = (metrics[series[0], bound, *series[1:]] for bound in ("low", "estimate", "high"))
        assert low <= estimate <= high


def test_unknown_figures_are_absent():
    names = {key[0] for key in scrape(World())}
    assert "events_total" in names
    assert not names & {"risk", "regret", "query_rate", "gamma", "settled", "pseudo_regret_bound"}


def test_probes_follow_the_status_and_nothing_can_be_written():
    with serve("127.0.0.1", 0, lambda: Status(True, False, None, None)) as port:
        assert [get(port, path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 503, 404]
        assert get(port, "/metrics", b"x")[0] == 405
