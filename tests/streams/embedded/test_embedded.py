"""What only the embedded log has to get right."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from labelsieve.streams.embedded.log import FILE_NAME, FORMAT_VERSION, EmbeddedLog
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import AlreadyRunningError, Topic
from tests.logs import contents, values

APPENDER = """
import resource, sys
from pathlib import Path
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message
from labelsieve.streams.transport import Topic

folder, who, disk_bytes = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(disk_bytes), int(disk_bytes)))
log = EmbeddedLog(Path(folder))
log.create_topics([Topic("t")])
for batch in range(50):
    try:
        log.append([Message("t", who.encode(), b"%1000d" % (10 * batch + row)) for row in range(10)])
    except UserError as error:
        sys.exit(f"{10 * batch} {error}")
"""


@pytest.fixture
def log(tmp_path):
    with closing(EmbeddedLog(tmp_path)) as log:
        yield log


def appender(folder, who, disk_bytes=2**30):
    command = [sys.executable, "-B", "-c", APPENDER, folder, who, str(disk_bytes)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_processes_that_start_together_lose_nothing(tmp_path):
    for process in [appender(tmp_path, who) for who in "abc"]:
        assert process.communicate()[1] == ""
    with closing(EmbeddedLog(tmp_path)) as log:
        records = contents(log, "t")
    assert [record.offset for record in records] == list(range(1500))
    for who in (b"a", b"b", b"c"):
        assert [int(record.value) for record in records if record.key == who] == list(range(500))


def test_a_full_disk_is_named_and_damages_nothing(tmp_path):
    stored, message = appender(tmp_path, "a", disk_bytes=300_000).communicate()[1].split(" ", 1)
    assert "disk is full" in message
    with closing(EmbeddedLog(tmp_path)) as log:
        assert [int(value) for value in values(contents(log, "t"))] == list(range(int(stored)))
    assert int(stored) > 0


def test_a_failed_commit_leaves_nothing_behind(log):
    log.create_topics([Topic("a")])
    with closing(log.writer("group")) as writer, pytest.raises(UserError, match="missing does not exist"):
        writer.commit([Message("a", None, b"1"), Message("missing", None, b"2")], {("a", 0): 5})
    assert (contents(log, "a"), log.committed("group")) == ([], {})


def test_a_second_daemon_is_refused_and_the_first_goes_on(log):
    log.create_topics([Topic("a")])
    with closing(log.join("group", "a")) as first:
        with pytest.raises(AlreadyRunningError, match="already running"):
            log.join("group", "a")
        first.commit([Message("a", None, b"still mine")])
    assert values(contents(log, "a")) == [b"still mine"]


def test_a_compacted_topic_keeps_one_value_a_key_and_sheds_old_deletions(log):
    log.create_topics([Topic("c", compacted=True)])
    log.append([Message("c", b"gone", b"secret"), Message("c", b"gone", None)])
    assert values(contents(log, "c")) == [None]
    for start in range(0, 12_000, 3000):
        log.append([Message("c", b"busy", b"%d" % number) for number in range(start, start + 3000)])
    assert values(contents(log, "c")) == [b"11999"]


def test_a_backlog_in_one_topic_does_not_starve_another(log):
    log.create_topics([Topic("busy"), Topic("quiet")])
    log.append([Message("busy", None, b"x")] * 100 + [Message("quiet", None, b"y")])
    with closing(log.reader(["busy", "quiet"])) as reader:
        assert sorted(values(reader.read(10, 0))) == [b"x"] * 9 + [b"y"]


def test_topic_names_stay_text(log):
    names = ['a"; DROP TABLE topics; --', "Case", "case"]
    log.create_topics([Topic(name) for name in names])
    log.append([Message(name, None, name.encode()) for name in names])
    assert [values(contents(log, name)) for name in names] == [[name.encode()] for name in names]


def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(UserError, match="newer labelsieve"):
        EmbeddedLog(tmp_path)


def test_a_foreign_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / FILE_NAME).write_text("precious " * 100)
    with pytest.raises(UserError, match="not a database"):
        EmbeddedLog(tmp_path)
    assert (tmp_path / FILE_NAME).read_text() == "precious " * 100
    with pytest.raises(UserError, match="as the data directory"):
        EmbeddedLog(tmp_path / FILE_NAME)


def test_the_journal_stays_small_without_automatic_checkpoints(tmp_path):
    """Those run beside other connections' writes, which SQLite before 3.51.3 can then lose."""
    with closing(EmbeddedLog(tmp_path)) as log:
        log.create_topics([Topic("t")])
        with log._database.reading() as db:
            assert db.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        for _ in range(20):
            log.append([Message("t", None, bytes(2**20))])
            assert (tmp_path / "log.sqlite-wal").stat().st_size < 6 * 2**20
        assert log.ends(["t"]) == {("t", 0): 20}
