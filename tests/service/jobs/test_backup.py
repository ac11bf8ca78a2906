import json
from dataclasses import replace

import pytest

from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.jobs.backup import back_up, restore
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from tests.logs import bodies
from tests.programs import labelsieve
from tests.service.daemon.test_daemon import answer, running, send_events, work_off


def status_when_idle(settings):
    daemon = Daemon(settings, "learner")
    daemon.run(exit_when_idle=0)
    return replace(daemon.status().learner, oldest_open_seconds=None, label_delays=None)


@pytest.mark.parametrize("target", ["embedded", "kafka"])
def test_a_restored_deployment_has_the_labels_quizzes_figures_and_open_requests(tmp_path, request, name, target):
    old, servers = Settings(data_dir=tmp_path / "old", budget="20%"), None
    if target == "kafka":
        servers = request.getfixturevalue("bootstrap_servers")
    new = Settings(data_dir=tmp_path / "new", budget="20%", name=name, kafka={"bootstrap_servers": servers})
    with open_transport(old) as log:
        for start in 0, 300:
            send_events(log, range(start, start + 300))
            work_off(old, log)
            asked = bodies(log, "labelsieve.requests")
            answer(log, asked[5:])
        work_off(old, log)
        # Without a time of their own, these would get that of whichever learner reads them.
        unread = [{"id": each["id"], "label": "True", "answered_at": "2027-01-31T09:30:00Z"} for each in asked[:2]]
        log.append([Message(old.topic("labels"), None, json.dumps(each).encode()) for each in unread])
        back_up(old, log, tmp_path / "backup")
        before = status_when_idle(old)
        examples = bodies(log, old.topic("examples"))
    with open_transport(new) as log:
        restore(new, log, tmp_path / "backup")
        after = status_when_idle(new)
        assert after.figures.current is not None
        assert (after.figures, after.outcomes, after.balance) == (before.figures, before.outcomes, before.balance)
        assert bodies(log, new.topic("examples")) == examples
        assert bodies(log, new.topic("requests")) == asked[:5]
        log.append([Message(new.topic("labels"), None, json.dumps({"id": asked[3]["id"], "label": "True"}).encode())])
        assert status_when_idle(new).open_requests == 2
        with pytest.raises(UserError, match="holds a state already"):
            restore(new, log, tmp_path / "backup")


def test_the_commands_work_beside_a_running_daemon(tmp_path):
    settings, file = Settings(data_dir=tmp_path / "old", budget="20%"), tmp_path / "backup"
    with open_transport(settings) as log:
        with pytest.raises(UserError, match="no whole state"):
            back_up(settings, log, file)
        send_events(log, range(100))
        work_off(settings, log)
        with running(settings):
            answer(log, bodies(log, "labelsieve.requests")[:9])
            assert labelsieve({"data_dir": settings.data_dir}, "backup", file).returncode == 0
    assert "Restored 9 examples" in labelsieve({"data_dir": tmp_path / "new"}, "restore", file).stdout
