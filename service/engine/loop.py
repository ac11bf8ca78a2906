"""The scorer and the learner in one process, joined by calls instead of a log."""

from collections.abc import Callable, Sequence

from labelsieve.service.bookkeeping.budget import Budget, MakeBudget
from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.engine.wire import Heard
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import SavedState
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.decoding.decoder import Event, Said
from labelsieve.streams.messages import Record, Rejected, Request


class Loop:
    def __init__(
        self,
        settings: Settings,
        saved: SavedState | None = None,
        targets: Sequence[Event] = (),
        budget: MakeBudget = Budget,
        **requests: float,
    ) -> None:
        """`requests` override that table of the settings."""
        # Here no label can overtake its event, so one with an unknown id is refused at once.
        options = settings.requests.model_copy(update={"unmatched_seconds": 0, **requests})
        settings = settings.model_copy(update={"requests": options})
        self.scorer, self.learner = Scorer(settings), Learner(settings, saved and saved.copy(), targets, budget)
        self._saved = saved or SavedState(b"", None, {})
        self._requests: list[Request] = []

    def process(
        self,
        ids: Sequence[str],
        events: Sequence[Event],
        now: float,
        json_of: Callable[[int], bytes] | None = None,
        batch: int | None = None,
    ) -> Predictions:
        """Predict one or more events, and weigh them for labelling."""
        self.scorer.model = self.learner.published_model()
        predictions, reports = self.scorer.score(ids, events, json_of)
        self._requests += [each for each in self.learner.step(reports, [], now, batch) if isinstance(each, Request)]
        return predictions

    def answer[Given: Said](self, answers: Sequence[Given], now: float) -> list[tuple[Given, str]]:
        """Returns each answer that was refused, and why. With none, time passes."""
        placed = [Heard(answer, Record("", 0, row, None, None)) for row, answer in enumerate(answers)]
        outputs = self.learner.step([], placed, now)
        self._requests += [each for each in outputs if isinstance(each, Request)]
        refused = (each for each in outputs if isinstance(each, Rejected) and not each.source.topic)
        return [(answers[each.source.offset], each.detail) for each in refused]

    def take_requests(self) -> list[Request]:
        """Those for the machine too."""
        requests, self._requests = self._requests, []
        return requests

    def state(self) -> SavedState:
        self._saved = self._saved.after(self.learner.changes())
        return self._saved
