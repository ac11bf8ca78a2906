"""The model as scorers are to have it, with a version that rises whenever that changes."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from labelsieve.service.engine.automation import Automator
from labelsieve.service.engine.books import Books
from labelsieve.service.engine.desks import Desks
from labelsieve.service.quizzes.per_class import class_favours
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.serving.published import PublishedModel
from labelsieve.service.serving.quota import ScorerQuota
from labelsieve.service.settings import Settings
from labelsieve.service.training.trainer import Trainer

_STAGE_GROWTH = 0.05
_SCREEN_SAMPLE = 400


class Publisher:
    def __init__(self, settings: Settings, books: Books, trainer: Trainer, automator: Automator, desks: Desks) -> None:
        self._settings, self._books, self._trainer, self._automator, self._desks = (
            settings,
            books,
            trainer,
            automator,
            desks,
        )
        self._changes, self._standing = trainer.changes, automator.standing
        self._served: PublishedModel | None = None
        self._sent: PublishedModel | None = None
        terms, books.decisions = books.decisions, settings.decisions.model_dump_json(exclude_defaults=True)
        if trainer.changes or terms != books.decisions:
            books.model_version, books.quota = books.model_version + 1, self._quota()

    @property
    def has_news(self) -> bool:
        """Whether something has been learned since the last `publish`."""
        return self._trainer.changes != self._changes

    def publish(self) -> None:
        books, quota, standing = self._books, self._quota(), self._automator.standing
        if self.has_news or quota.far_from(books.quota) or standing != self._standing:
            kept = None if self.has_news or quota.repays_distilling != books.quota.repays_distilling else self._served
            books.model_version, books.quota = books.model_version + 1, quota
            self._served = kept and self._model_with(kept.fitted)
            self._changes, self._standing = self._trainer.changes, standing

    def published_model(self) -> PublishedModel:
        if self._served is None:
            self._served = self._model_with(self._trainer.fitted(self._books.quota.repays_distilling))
        return self._served

    def new_model(self) -> bytes | None:
        """The model for scorers, if it has changed since the last call."""
        if self._sent is self.published_model():
            return None
        self._sent = self.published_model()
        return replace(self._sent, screen=self._screen(self._sent)).to_bytes()

    def model_stage(self) -> Hashable:
        """It changes whenever the model does by more than a few labels in a hundred."""
        books, trainer = self._books, self._trainer
        labels = int(math.log1p(trainer.revision) / _STAGE_GROWTH)
        changes = trainer.refits, len(trainer.fitting.classes), books.trainer.drifts, books.trainer.disputes
        return labels, changes, books.quota, self._automator.standing and self._automator.standing.certified

    def _model_with(self, fitted: Fitted | None) -> PublishedModel:
        favours = class_favours(fitted.classes, [row.prediction for row in self._trainer.sampled]) if fitted else ()
        books, gate = self._books, self._automator.gate(fitted)
        return PublishedModel(
            books.model_version, books.quota, fitted, gate=gate, favours=favours, renamed=books.classes.renamed
        )

    def _screen(self, served: PublishedModel) -> float:
        """The bound under which about the wanted share of the sample lies. Spot checks, at 0, do not count."""
        sample = self._trainer.unlabelled
        if served.fitted is None or len(sample) < _SCREEN_SAMPLE:
            return math.inf
        bounds = served.fitted.predict_encoded(sample[:: len(sample) // _SCREEN_SAMPLE]).ratio_bound
        return float(np.quantile(bounds[bounds > 0], served.quota.trickle_candidates)) if bounds.any() else 0.0

    def _quota(self) -> ScorerQuota:
        shares = self._desks.main.budget.per_event, self._desks.machine_share
        return ScorerQuota.wanted(self._settings, *shares, self._books.events, self._trainer.sampler.steered)
