"""The learner's balances and counters. They are small, and written with every commit."""

import msgspec
from msgspec import field

from labelsieve.service.answers.intake import AnswerBooks
from labelsieve.service.answers.review import ReviewBooks
from labelsieve.service.bookkeeping.budget import BudgetBooks
from labelsieve.service.bookkeeping.candidates import WindowBooks
from labelsieve.service.bookkeeping.clock import ClockBooks
from labelsieve.service.bookkeeping.ledger import LedgerBooks
from labelsieve.service.bookkeeping.uniform_sample import SampleBooks
from labelsieve.service.class_changes import ClassBooks
from labelsieve.service.engine.automation import AutomationBooks
from labelsieve.service.engine.desks import MachineBooks
from labelsieve.service.engine.monitor import MonitorBooks
from labelsieve.service.quizzes.strata import StrataBooks
from labelsieve.service.serving.quota import ScorerQuota
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import SavedState
from labelsieve.service.training.trainer import TrainerBooks
from labelsieve.streams.errors import UserError


class Books(msgspec.Struct):
    budget: BudgetBooks = field(default_factory=BudgetBooks)
    ledger: LedgerBooks = field(default_factory=LedgerBooks)
    answers: AnswerBooks = field(default_factory=AnswerBooks)
    window: WindowBooks = field(default_factory=WindowBooks)
    sample: SampleBooks = field(default_factory=SampleBooks)
    strata: StrataBooks = field(default_factory=StrataBooks)
    trainer: TrainerBooks = field(default_factory=TrainerBooks)
    monitor: MonitorBooks = field(default_factory=MonitorBooks, name="examiner")
    clock: ClockBooks = field(default_factory=ClockBooks)
    automation: AutomationBooks = field(default_factory=AutomationBooks)
    machine: MachineBooks = field(default_factory=MachineBooks)
    review: ReviewBooks = field(default_factory=ReviewBooks)
    classes: ClassBooks = field(default_factory=ClassBooks)
    redacted: list[str] = []
    """The fields that the examples are free of."""
    decisions: str = "{}"
    """A change in that table makes a new model, though nothing has been learned."""
    task: str = "classification"
    events: int = 0
    requests: dict[str, int] = {}
    model_version: int = 0
    quota: ScorerQuota = field(default=ScorerQuota(0.0, 0.0), name="pace")


def opening_books(settings: Settings, saved: SavedState | None) -> Books:
    if saved is None:
        return Books(budget=BudgetBooks.opening(settings), task=settings.task)
    # With its books lost, a learner cannot know that the advance is unspent.
    books = msgspec.msgpack.decode(saved.books, type=Books) if saved.books else Books(task=settings.task)
    if books.task != settings.task:
        raise UserError(f"the stored labels are for {books.task}; set task back, or use another name for a new start")
    return books
