"""Turns a scored batch into reports for the learner: totals, a draw for each quiz, candidates and a sample."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from labelsieve.learners.interface import Floats, Ints
from labelsieve.service.serving.baseline import Compared
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.serving.gate import Gate
from labelsieve.service.serving.published import PublishedModel
from labelsieve.service.serving.remarks import Remarks, tally_batch
from labelsieve.service.serving.scorer_reports import Draw, Lot, Report, Scored
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.service.targets import matches
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.decoder import Event

_COLD_CANDIDATES = 256
"""Candidates per batch while there is no margin to screen by."""
_MAX_SAMPLE_PER_BATCH = 500
_TRICKLE = 16
"""If each batch smaller than this passed on its best event and a draw, the learner would get most of the stream."""
_DRAWS_PER_QUIZ = 24
_SHUT = Gate()


class ScoredBatch:
    def __init__(
        self,
        settings: Settings,
        model: PublishedModel,
        fitted: Fitted | None,
        served: Predictions,
        compared: Compared | None,
        named: Callable[[int], tuple[str, bytes, bytes | None]],
    ) -> None:
        """`named` gives a row's id, JSON and key."""
        self._settings, self._model, self._served, self._compared, self._named = (
            settings,
            model,
            served,
            compared,
            named,
        )
        self._classes, self._gate = fitted.classes if fitted else (), model.gate or _SHUT
        self._rivals, self._rival_chances = served.rivals(fitted.costs if fitted else ())
        self._levels = self._gate.levels(served.expected_loss)

    def reports(self, events: Sequence[Event], random: Generator) -> list[Report]:
        served, count, quota = self._served, len(events), self._model.quota
        # Two lots per quiz let the learner end each stratum close to where its quiz is earned.
        lot_size = math.ceil(count / min(count, max(1, math.floor(2 * quota.quizzes * count))))
        reports = self._lots(events, lot_size, random)
        for row in self._candidates(random).tolist():
            reports[row // lot_size].candidates.append(self._scored(row))
        sample_share = min(quota.sample, _MAX_SAMPLE_PER_BATCH / count)
        for row in np.flatnonzero(random.random(count) < sample_share).tolist():
            reports[row // lot_size].sample.append(self._scored(row))
            reports[row // lot_size].sample_share = sample_share
        if self._classes:
            chances = 1 - served.expected_loss
            reports[0].tallies = tally_batch(self._classes, served.chosen, chances, self._rivals, self._rival_chances)
        if self._compared:
            reports[0].baseline_tallies = self._compared.tallies
        return reports

    def _lots(self, events: Sequence[Event], lot_size: int, random: Generator) -> list[Report]:
        served, count, quizzes, targets = self._served, len(events), self._model.quota.quizzes, self._settings.targets
        masses, favours = served.quiz_mass, self._model.favours
        if self._settings.decisions.max_error:
            masses = self._gate.masses(self._levels)
        elif favours:
            masses = masses * np.array([*favours, 1.0])[served.chosen]
        favour = self._compared.favour if self._compared else np.ones(count)
        on_target = np.array([matches(targets, event) for event in events]) if targets.where else np.zeros(count, bool)
        if targets.where and on_target.any():
            # However thin the target slice is, it gets at least half of the batch's chance.
            favour = favour * np.where(on_target, 1 + masses.sum() / masses[on_target].sum(), 1) / 2
        masses, least_favour = masses * favour, 0.5 if targets.where else 1.0
        # In a race of exponential clocks, each event of a lot wins with probability proportional to its mass.
        clocks = random.standard_exponential(count) / masses
        reports, kept = [], _DRAWS_PER_QUIZ * quizzes * lot_size if self._trickles(count) and quizzes else 1
        for start, lot in zip(range(0, count, lot_size), self._totals(masses, lot_size), strict=True):
            row, draw = start + int(clocks[start : start + lot.events].argmin()), None
            if kept < 1:
                # The lots that are kept stand for the others too, which leaves the estimates unbiased.
                lot.mass = lot.mass / kept if random.random() < kept else 0.0
            if self._settings.quiz_share and lot.mass:
                stakes = self._gate.stakes(self._levels.item(row), masses.item(row) / least_favour)
                evenness = least_favour / favour.item(row)
                draw = Draw(self._scored(row), masses.item(row), on_target.item(row), stakes, evenness)
            reports.append(Report(FORMAT_VERSION, lot, draw))
        return reports

    def _totals(self, masses: Floats, lot_size: int) -> list[Lot]:
        values, expected_loss, compared = self._served.values, self._served.expected_loss, self._compared
        columns = [expected_loss, masses, np.sqrt(expected_loss), self._levels <= self._gate.certified]
        columns += [compared.both, compared.lead, compared.spread] if compared else []
        starts, lots = range(0, len(values), lot_size), []
        for start, sums in zip(starts, np.add.reduceat(np.array(columns), starts, axis=1).T.tolist(), strict=True):
            part, sums[3] = values[start : start + lot_size], round(sums[3])
            lots.append(Lot(len(part), part.count(None), *sums))
        return lots

    def _scored(self, row: int) -> Scored:
        served, compared, rival, level = self._served, self._compared, self._rivals.item(row), self._levels.item(row)
        remarks = Remarks(
            self._classes[rival] if rival >= 0 else None,
            self._rival_chances.item(row),
            level,
            level <= self._gate.certified,
            compared.values[row] if compared else None,
            compared.chances.item(row) if compared else 0.0,
        )
        identifier, text, key = self._named(row)
        expected_loss, bound = served.expected_loss.item(row), served.ratio_bound.item(row)
        return Scored(identifier, text, served.values[row], expected_loss, bound, remarks, key)

    def _trickles(self, count: int) -> bool:
        return count < _TRICKLE and math.isfinite(self._model.screen)

    def _candidates(self, random: Generator) -> Ints:
        """The rows most likely to be worth a label: a few times more than the budget can pay for."""
        bounds, copies = self._served.ratio_bound, self._model.copies
        count, quota, fitted = len(bounds), self._model.quota, self._model.fitted
        if not quota.screened:
            return np.arange(count)
        requests = quota.requests * count * TASKS[self._settings.task].looseness
        wanted = math.ceil(max(3 * requests + min(16, 256 * requests), count / 100))
        if fitted is None or len(fitted.classes) == 1:
            wanted = max(wanted, _COLD_CANDIDATES)
        elif self._trickles(count):
            # Some go at random: for spot checks, and in case the stream has moved away from the sample.
            at_random = random.random(count) < quota.trickle_candidates
            return np.flatnonzero(at_random | ((bounds > 0) & (bounds <= self._model.screen)))
        # Bounds have the precision of float32, so the draws break ties and nothing else.
        order = np.argsort(bounds + 1e-12 * random.random(count))
        if copies and count > wanted:
            order = copies.best_without_floods(self._served.inputs, order, wanted)
        return np.sort(order[:wanted])
