"""Replicas forked from a process that has imported them already: hundreds of starts would take minutes otherwise."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress

from tests.waiting import eventually

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [f"labelsieve.{module}" for module in ("service.cli", "service.daemon", "ops.http")]
    + [f"labelsieve.streams.kafka_{module}" for module in ("log", "python", "confluent")]
)


class Forked:
    """A `labelsieve` process, with what is needed of Popen's interface. `prepare` runs in it first."""

    def __init__(self, arguments, environment, log, prepare=None):
        self._process = _context.Process(target=_run, args=(arguments, environment, log, prepare))
        self._process.start()
        self._mutex = threading.Lock()
        self.pid = self._process.pid

    def poll(self):
        with self._mutex:
            return self._process.exitcode

    def wait(self, timeout=90):
        eventually(lambda: self.poll() is not None, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, environment, log, prepare):
    from labelsieve.service.commands.main import main

    with log.open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    if prepare:
        prepare()
    main()
