"""Gives a class its new name in what was served, so that the figures go on comparing like with like."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.class_changes import ClassChanges
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.serving.remarks import Tally, add_tallies
from labelsieve.service.serving.scorer_reports import Report, Scored, unwrapped
from labelsieve.service.storage.tables import Store


@dataclass
class Renamer:
    classes: ClassChanges

    def state(self, store: Store, ledger: Ledger, strata: Strata) -> None:
        judged = ledger.judged()
        for entry in judged:
            strata.recount(entry, entry.verdict, -1)
        store.revise(self._row)
        self._tallies(strata.books)
        for entry in judged:
            strata.recount(entry, entry.verdict, 1)

    def report(self, report: Report) -> Report:
        """A scorer may still have had a model from before."""
        if not self.classes.books.renamed:
            return report
        self._tallies(report := report.with_events(self._scored))
        return report

    def _row(self, row: Any) -> bool:
        """Any row of the state. Returns whether it has changed."""
        holder = unwrapped(row)
        if not hasattr(holder, "remarks"):
            return False
        current, before = self.classes.current, (holder.prediction, holder.remarks)
        baseline = holder.remarks.baseline and self._key(holder.remarks.baseline)
        holder.prediction = current(holder.prediction)
        holder.remarks = replace(holder.remarks, rival=current(holder.remarks.rival), baseline=baseline)
        return any([before != (holder.prediction, holder.remarks), *map(self._row, getattr(row, "further", ()))])

    def _tallies(self, holder: Any) -> None:
        """Of a report, or of the strata's books."""
        for name, rename in (("tallies", self.classes.current), ("baseline_tallies", self._key)):
            merged: dict[str, Tally] = {}
            for old, tally in getattr(holder, name).items():
                add_tallies(merged, {rename(old): tally})
            setattr(holder, name, merged)

    def _scored(self, scored: Scored) -> Scored:
        self._row(scored)
        return scored

    def _key(self, name: object) -> str:
        return self.classes.key(self.classes.current(name))
