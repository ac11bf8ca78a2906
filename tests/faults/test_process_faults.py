"""Processes and brokers die, freeze and come back under load, and the audit finds nothing."""

import random
import time
from contextlib import ExitStack

import pytest

from tests.faults import faults, unguarded
from tests.faults.faults import FAULTS, inject
from tests.faults.proxy import ADD_OFFSETS, ADD_PARTITIONS, COMMIT_OFFSETS, PRODUCE
from tests.faults.rig import Rig
from tools.broker.broker import HOST, Broker, free_ports, new_cluster_id
from tools.replica import total


def test_a_few_faults(rig):
    rig.add_a_team_and_a_machine()
    rig.warm_up(2)
    quick = [
        "kill -9 the scorer after send-offsets",
        "lose the reply to a scorer's commit",
        "freeze the learner before its transaction",
        "kill -9 the learner before the commit's reply",
    ]
    inject(rig, quick)
    assert rig.audit() == []
    assert rig.topics["machine-requests"]


@pytest.mark.parametrize("client", ["both"])
def test_the_audit_fails_when_offsets_are_committed_apart(rig):
    rig.remove_guard = unguarded.without_atomic_offsets
    rig.warm_up(1)
    faults.kill_at(rig, COMMIT_OFFSETS, True, faults.SCORER)
    assert "events were predicted twice" in str(rig.audit())


@pytest.mark.long
@pytest.mark.parametrize("guarded", [True, False])
@pytest.mark.parametrize(
    ("remove_guard", "api", "role"),
    [
        (unguarded.without_group_fencing, ADD_OFFSETS, faults.SCORER),
        (unguarded.without_learner_fencing, ADD_PARTITIONS, faults.LEARNING),
    ],
    ids=["scorer", "learner"],
)
def test_the_audit_fails_when_zombies_are_not_fenced(rig, remove_guard, api, role, guarded):
    # With a long timeout the zombie's transaction stays valid, so that nothing but the fence stops it.
    rig.environment["kafka__transaction_timeout_seconds"] = 60
    if not guarded:
        rig.remove_guard = remove_guard
    rig.warm_up(2)
    faults.freeze_at(rig, api, role)
    findings = rig.audit()
    print(findings)
    assert (findings == []) == guarded


@pytest.mark.long
@pytest.mark.parametrize("client", ["both"])
def test_200_faults(rig):
    names = (list(FAULTS) * 200)[:200]
    random.Random(0).shuffle(names)
    rig.events_per_second = 300
    rig.warm_up(3)
    inject(rig, names)
    findings = rig.audit()
    print({short: len(records) for short, records in rig.topics.items()})
    assert findings == []


@pytest.mark.long
@pytest.mark.parametrize("chunk", [b"model/0/1", b"model/1/1", b"head/"])
def test_the_learner_dies_within_a_snapshot_of_several_chunks(rig, chunk):
    rig.width, rig.environment["model__capacity"] = 2000, 200
    rig.events_per_second = 200
    rig.warm_up(1)
    faults.kill_at(rig, PRODUCE, False, chunk)
    assert rig.audit() == []


@pytest.mark.long
def test_scaling_past_the_partitions_rolling_restarts_and_new_partitions(rig):
    rig.warm_up(1)
    rig.scale_to(4)
    for replica in list(rig.replicas):
        rig.stop(replica)
        rig.scale_to(4)
    rig.admin.create_partitions({rig.topic("events"): 5})
    rig.until(lambda: rig.log.ends([rig.topic("events")])[rig.topic("events"), 4] > 0)
    rig.wait_for_progress()
    rig.scale_to(1)
    assert rig.audit() == []


@pytest.mark.long
def test_metrics_add_up_over_replicas(rig):
    rig.warm_up(3)
    rig.stop_load()
    rig.wait_for_progress()
    time.sleep(1)
    scrapes = [replica.metrics() for replica in rig.replicas]
    assert sum(total(scrape, "events_total") > 0 for scrape in scrapes) == 3
    for metric, topic in (
        ("events_total", "predictions"),
        ("requests_total", "requests"),
        ("rejected_total", "rejected"),
    ):
        assert sum(total(scrape, metric) for scrape in scrapes) == len(rig.read(topic))


@pytest.mark.long
def test_scorers_go_on_with_their_model_while_there_is_no_learner(rig):
    scorer, learner = rig.start("--role", "scorer"), rig.start("--role", "learner")
    rig.warm_up(2)
    rig.kill(learner)
    before = total(scorer.metrics(), "events_total")
    rig.until(lambda: total(scorer.metrics(), "events_total") > before + 2000)
    assert b'"prediction":null' not in rig.read("predictions")[-1].value
    rig.start("--role", "learner")
    assert rig.audit() == []


@pytest.mark.long
def test_a_broker_that_is_absent_at_the_start_is_waited_for(rig):
    rig.broker.kill()
    rig.start(kafka__connect_timeout_seconds=120)
    time.sleep(10)
    rig.broker.revive()
    rig.warm_up(1)
    assert rig.audit() == []


@pytest.mark.long
def test_a_running_daemon_outlasts_a_long_outage_and_says_so(rig):
    rig.warm_up(1)
    (replica,) = rig.replicas
    rig.broker.kill()
    try:
        rig.until(lambda: not replica.ready() and "cause" in replica.log.read_text())
        time.sleep(40)
    finally:
        rig.broker.revive()
    assert rig.audit() == []


@pytest.mark.long
def test_transactional_ids_expire_while_the_daemon_is_idle(name, client, tmp_path):
    expiry = {"transactional.id.expiration.ms": 3000, "transaction.remove.expired.transaction.cleanup.interval.ms": 500}
    with Broker(tmp_path, *free_ports(2), expiry) as broker, Rig(name, tmp_path, client, broker.address) as rig:
        rig.environment |= {"requests__expire_seconds": 1000, "requests__unmatched_seconds": 1000}
        rig.warm_up(1)
        rig.stop_load()
        rig.until(lambda: not any(rig.admin.list_transactions().values()))
        rig.send_events(1000)
        assert rig.audit() == []


@pytest.mark.long
def test_each_of_three_brokers_dies_in_turn_so_that_coordinators_move(name, client, tmp_path):
    ports = free_ports(6)
    replicated = {
        "controller.quorum.voters": ",".join(f"{node}@{HOST}:{ports[3 + node]}" for node in range(3)),
        "offsets.topic.replication.factor": 3,
        "transaction.state.log.replication.factor": 3,
        "transaction.state.log.min.isr": 2,
    }
    brokers = [Broker(tmp_path / f"{n}", ports[n], ports[3 + n], replicated | {"node.id": n}) for n in range(3)]
    cluster = new_cluster_id()
    with ExitStack() as stack:
        for broker in brokers:
            broker.format(cluster)
            broker.start()
            stack.callback(broker.kill)
        for broker in brokers:
            broker.wait_until_ready()
        rig = stack.enter_context(Rig(name, tmp_path, client, ",".join(broker.address for broker in brokers)))
        rig.warm_up(2)
        assert "unsafe" not in rig.replicas[0].log.read_text()
        for broker in brokers:
            broker.kill()
            time.sleep(2)
            rig.wait_for_progress()
            broker.start()
            broker.wait_until_ready()
            time.sleep(10)  # For its replicas to rejoin, so that the next death leaves two in sync.
        assert rig.audit() == []
