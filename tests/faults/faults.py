"""Faults to inject into a rig. Each returns when it is over, with as many replicas as there were."""

import signal
import time
from functools import partial

from tests.faults.proxy import ADD_PARTITIONS, COMMIT_OFFSETS, END_TRANSACTION, INIT_PRODUCER, PRODUCE
from tests.faults.rig import SESSION_SECONDS

SCORER, LEARNER = b".scorers", b".learner"
"""What marks a role's requests: its transactional id."""
LEARNING = b".examples"
"""Marks the first request of a transaction in which the learner has taken a label."""
COMMIT_STEPS = {
    "after send": (PRODUCE, True),
    "after send-offsets": (COMMIT_OFFSETS, True),
    "before the commit arrives": (END_TRANSACTION, False),
    "before the commit's reply": (END_TRANSACTION, True),
}
PAUSE_SECONDS = 2 * SESSION_SECONDS + 1


def kill_at(rig, api, on_reply, containing):
    def kill(port):
        rig.kill(rig.owner_of(port))
        return False

    rig.until(rig.proxy.set_trap(api, containing, on_reply, kill).sprung.is_set)
    rig.start()


def freeze_at(rig, api, containing, meanwhile=None):
    """The request is held back too, so that it reaches the broker long after others have taken over."""

    def freeze(port):
        process = rig.owner_of(port).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(PAUSE_SECONDS)
        process.send_signal(signal.SIGCONT)
        return True

    trap = rig.proxy.set_trap(api, containing, False, freeze)
    if meanwhile:
        meanwhile()
    rig.until(trap.sprung.is_set)


def freeze_before_fencing(rig):
    """A newly elected learner sleeps before it fences. It wakes to fence its own successor."""
    learner = rig.learner()
    freeze_at(rig, INIT_PRODUCER, LEARNER, meanwhile=lambda: rig.kill(learner))
    rig.start()


def lose_reply(rig, containing):
    rig.until(rig.proxy.set_trap(END_TRANSACTION, containing, True, lambda port: False).sprung.is_set)


def withhold_reply(rig, containing):
    """The commit is applied, but its sender hears nothing until it has given up."""
    trap = rig.proxy.set_trap(END_TRANSACTION, containing, True, lambda port: time.sleep(PAUSE_SECONDS))
    rig.until(trap.sprung.is_set)


def terminate_mid_batch(rig):
    caught = []

    def terminate(port):
        caught.append(rig.owner_of(port))
        rig.replicas.remove(caught[0])
        caught[0].process.terminate()
        return True

    rig.until(rig.proxy.set_trap(PRODUCE, SCORER, False, terminate).sprung.is_set)
    assert caught[0].process.wait(120) == 0, caught[0].log.read_text()
    rig.start()


def kill_all(rig):
    replicas = list(rig.replicas)
    for replica in replicas:
        rig.kill(replica)
    rig.scale_to(len(replicas))


def scale_down_and_up(rig):
    before = len(rig.replicas)
    rig.scale_to(1)
    rig.wait_for_progress()
    rig.scale_to(before)


def restart_broker(rig):
    rig.broker.kill()
    rig.broker.revive()


def freeze_broker(rig):
    rig.broker.process.send_signal(signal.SIGSTOP)
    time.sleep(PAUSE_SECONDS)
    rig.broker.process.send_signal(signal.SIGCONT)


FAULTS = {
    f"kill -9 the {role} {step}": partial(kill_at, api=api, on_reply=on_reply, containing=mark)
    for role, mark in (("scorer", SCORER), ("learner", LEARNER))
    for step, (api, on_reply) in COMMIT_STEPS.items()
} | {
    "freeze a scorer before its transaction": partial(freeze_at, api=ADD_PARTITIONS, containing=SCORER),
    "freeze a scorer before its commit": partial(freeze_at, api=END_TRANSACTION, containing=SCORER),
    "freeze the learner before its transaction": partial(freeze_at, api=ADD_PARTITIONS, containing=LEARNING),
    "freeze the learner before its commit": partial(freeze_at, api=END_TRANSACTION, containing=LEARNER),
    "freeze a new learner before it fences": freeze_before_fencing,
    "lose the reply to a scorer's commit": partial(lose_reply, containing=SCORER),
    "lose the reply to the learner's commit": partial(lose_reply, containing=LEARNER),
    "withhold the reply to a scorer's commit": partial(withhold_reply, containing=SCORER),
    "SIGTERM in mid-batch": terminate_mid_batch,
    "kill -9 all replicas": kill_all,
    "scale down and up": scale_down_and_up,
    "kill -9 the broker": restart_broker,
    "freeze the broker": freeze_broker,
}


def inject(rig, names):
    """One after another. After each, every replica must be ready again and the backlog worked off."""
    for number, name in enumerate(names, 1):
        print(time.strftime("%X"), number, name, flush=True)
        FAULTS[name](rig)
        rig.scale_to(len(rig.replicas))
        rig.wait_for_progress()
