"""The daemon: a scorer and a learner, each in its own thread, so that training never holds up predictions."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

from labelsieve.logs import Log
from labelsieve.ops.status import Histogram, LearnerStatus, ScorerStatus, Status
from labelsieve.service.daemon.first_start import prepare_first_start, refuse_namesakes
from labelsieve.service.daemon.following_models import ModelFollower
from labelsieve.service.daemon.lag import Backlog, measure_backlog
from labelsieve.service.daemon.scoring_session import ScoringSession
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.topics import election_group, open_transport, scorer_group, topic_layout
from labelsieve.streams.embedded.log import EmbeddedLog
from labelsieve.streams.transport import Election, Transport, TransportError

if TYPE_CHECKING:
    from labelsieve.service.daemon.learning_session import LearningSession

log = Log(__name__)

Role = Literal["all", "scorer", "learner"]

_READ_SECONDS = 0.25
_SCORER_STEP_SECONDS = 0.05
_LEARNER_STEP_SECONDS = 0.1
"""Without a backlog, steps are at least this far apart, so that a trickle of records is not a commit each."""
_RETRY_SECONDS = 1
_PROBE_SECONDS = 5
_STOP_SECONDS = 6
_EXPIRY_SECONDS = 600
_RELOADED = ("budget", "advance", "requests", "labels", "log", "retention_days")
"""The settings that a scorer does not use once there is a model."""
_BATCH_SECONDS_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Daemon:
    """`run` blocks. The other methods may be called from any thread."""

    def __init__(self, settings: Settings, role: Role = "all", stop: threading.Event | None = None) -> None:
        self._settings = settings
        self._roles = ("scorer", "learner") if role == "all" else (role,)
        self._stop = stop or threading.Event()
        self._transport: Transport | None = None
        self._errors: list[Exception] = []
        self._ready = dict.fromkeys(self._roles, False)
        self._reachable = True
        self._learning: LearningSession | None = None
        self._lag: dict[str, int] = {}
        self._batch_seconds: Histogram | None = None
        self._scorer_status: ScorerStatus | None = None
        self._learner_status: LearnerStatus | None = None
        self._scorer: Scorer | None = None
        """Once it has read the model topic."""
        self._is_asked_to_predict = threading.Event()
        self._stage = "starting" if "learner" in self._roles else "scorer_only"
        self.abandoned = False
        """Whether `run` has returned while a role was still at work. Ending the process is then as safe as a crash."""

    def run(self, exit_when_idle: float | None = None) -> None:
        """Work until stopped, or until there has been nothing to do for `exit_when_idle` seconds."""
        with open_transport(self._settings, create_topics=False) as transport:
            refuse_namesakes(self._settings, transport)
            transport.create_topics(topic_layout(self._settings))
            for hazard in transport.hazards(topic_layout(self._settings)):
                log.warning("unsafe topic configuration", hazard=hazard)
            self._transport = transport
            works = {role: self._work(role, transport) for role in self._roles}
            threads = [self._start(role, partial(self._keep_up, role, work)) for role, work in works.items()]
            if "scorer" not in self._roles:
                self._start("model", partial(self._keep_up, "model", partial(self._follow_models, transport)))
            monitor = self._start("monitor", partial(self._watch_lag, exit_when_idle))
            try:
                # A signal that lands on another thread is handled only when this one wakes.
                while not self._stop.wait(0.5):
                    pass
            finally:
                self._stop.set()
                deadline = time.monotonic() + _STOP_SECONDS
                for thread in threads:
                    thread.join(deadline - time.monotonic())
                self.abandoned = any(thread.is_alive() for thread in threads)
                if self.abandoned:
                    log.warning("stopping in mid-batch; the next start does that batch again")
                monitor.join(0.5)  # It may be waiting for a broker, and has nothing to save.
                errors, self._transport = list(self._errors), None
        if errors:
            raise errors[0]

    @property
    def settings(self) -> Settings:
        """As last reloaded."""
        return self._settings

    def stop(self) -> None:
        """Have `run` commit what it is working on, and return."""
        self._stop.set()

    def reload(self, settings: Settings) -> None:
        """Take up those of these settings that can change while it runs."""
        changed = [name for name in Settings.model_fields if getattr(settings, name) != getattr(self._settings, name)]
        if taken := [name for name in changed if name in _RELOADED]:
            self._settings = self._settings.model_copy(update={name: getattr(settings, name) for name in taken})
        log.info("settings reloaded", changed=taken, budget=self._settings.budget)
        if left := [name for name in changed if name not in taken]:
            log.warning("these settings change only with a restart", settings=left)

    def status(self) -> Status:
        ready = all(self._ready.values()) and self._reachable and not self._stop.is_set()
        scorer, learner = self._scorer_status, self._learner_status
        return Status(
            not self._errors, ready, scorer, learner, self._lag, self._batch_seconds, self._reachable, self._stage
        )

    def present_scorer(self) -> Scorer | None:
        """With the newest model. None until that is read, which a learner alone does only once it is asked."""
        self._is_asked_to_predict.set()
        return self._scorer

    def caught_up(self) -> bool:
        """Whether all input of this daemon's roles is committed, by this replica or by others."""
        backlog = self._measure_backlog()
        return backlog is not None and backlog.empty and not self._is_busy

    @property
    def _is_busy(self) -> bool:
        return bool((session := self._learning) and session.is_busy)

    def _work(self, role: str, transport: Transport) -> Callable[[], None]:
        if role == "scorer":
            return partial(self._score, transport, Scorer(self._settings))
        return partial(self._stand_for_learner, transport)

    def _start(self, name: str, target: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                target()
            except Exception as error:
                self._errors.append(error)
                self._stop.set()

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def _keep_up(self, role: str, work: Callable[[], None]) -> None:
        while not self._stop.is_set():
            try:
                work()
            except TransportError as error:
                if not self._stop.is_set():
                    log.warning("interrupted; work resumes from the last commit", role=role, cause=str(error))
            if role in self._ready:
                self._ready[role] = False
            self._stop.wait(_RETRY_SECONDS)

    def _score(self, transport: Transport, scorer: Scorer) -> None:
        prepare_first_start(self._settings, transport, self._stop)
        with closing(ScoringSession(self._settings, transport, scorer, self._stop)) as session:
            self._scorer = scorer
            while not self._stop.is_set() and not session.joined():
                session.step(_READ_SECONDS)
            # Again, as the other may have started at the same moment. Joining has read nothing.
            refuse_namesakes(self._settings, transport)
            while not self._stop.is_set():
                self._paced(session.step, _SCORER_STEP_SECONDS)
                self._scorer_status = scorer.status()
                if session.last_batch_seconds is not None:
                    so_far = self._batch_seconds or Histogram.empty(*_BATCH_SECONDS_BOUNDS)
                    self._batch_seconds = so_far.added(session.last_batch_seconds)
                # Later rebalances are routine, and leave it ready.
                self._ready["scorer"] = True

    def _follow_models(self, transport: Transport) -> None:
        while not self._is_asked_to_predict.wait(_READ_SECONDS):
            if self._stop.is_set():
                return
        scorer = self._scorer or Scorer(self._settings)
        with closing(ModelFollower(self._settings, transport, scorer, self._stop)) as models:
            self._scorer = scorer
            while not self._stop.is_set():
                models.step(_READ_SECONDS)

    def _stand_for_learner(self, transport: Transport) -> None:
        with closing(transport.election(election_group(self._settings), self._settings.topic("model"))) as election:
            while not self._stop.is_set():
                elected = election.elected()
                self._ready["learner"] = elected is False
                self._stage = {True: "restoring", False: "standing_by", None: "starting"}[elected]
                if elected:
                    self._learn(transport, election)
                self._stop.wait(_LEARNER_STEP_SECONDS)

    def _learn(self, transport: Transport, election: Election) -> None:
        # It brings torch, which a scorer does without.
        from labelsieve.service.daemon.learning_session import LearningSession

        started = time.monotonic()
        settings = self._settings
        with closing(LearningSession(settings, transport, self._stop)) as session:
            log.info("this replica is the learner", restore_seconds=round(time.monotonic() - started, 2))
            self._learning = session
            try:
                while not self._stop.is_set() and self._settings is settings and election.elected():
                    self._learner_status, self._ready["learner"] = session.status(), True
                    self._paced(session.step, _LEARNER_STEP_SECONDS)
                if self._stop.is_set() or self._settings is not settings:
                    session.finish()
                    self._learner_status = session.status(fresh=True)
            finally:
                self._learning = None
                if not self._stop.is_set() and self._settings is settings:
                    self._learner_status = None
                    log.info("this replica is no longer the learner")

    def _paced(self, step: Callable[[float], bool], seconds: float) -> None:
        started = time.monotonic()
        if not step(_READ_SECONDS):
            self._stop.wait(started + seconds - time.monotonic())

    def _watch_lag(self, exit_when_idle: float | None) -> None:
        """Measures lag, notices an unreachable broker, which a waiting consumer does not, and ends an idle run."""
        idle_at, idle_since, expiry_due = None, 0.0, 0.0
        while not self._stop.is_set():
            if time.monotonic() >= expiry_due:
                expiry_due = time.monotonic() + _EXPIRY_SECONDS
                self._expire()
            backlog = self._measure_backlog()
            if not (backlog and backlog.empty and backlog == idle_at and self.status().ready) or self._is_busy:
                idle_at, idle_since = backlog, time.monotonic()
            elif exit_when_idle is not None and time.monotonic() - idle_since >= exit_when_idle:
                log.info("idle; stopping")
                self._stop.set()
            self._stop.wait(_PROBE_SECONDS if exit_when_idle is None and self._reachable else 0.25)

    def _expire(self) -> None:
        """What Kafka's retention does. Unread events and all labels stay."""
        settings, transport = self._settings, self._transport
        if isinstance(transport, EmbeddedLog):
            with suppress(TransportError):
                read = transport.committed(scorer_group(settings))
                transport.expire(read | transport.ends([settings.topic("predictions")]), settings.retention_days)

    def _measure_backlog(self) -> Backlog | None:
        if (transport := self._transport) is None:
            return None
        try:
            backlog = measure_backlog(self._settings, transport, self._roles)
        except TransportError as error:
            if self._reachable:
                log.warning("the log does not answer; waiting for it", cause=str(error))
            self._reachable, self._lag = False, {}
            return None
        self._reachable, self._lag = True, backlog.lag
        return backlog
