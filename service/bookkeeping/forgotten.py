"""The ids that were forgotten, as digests, so that nothing which is still on its way can bring them back."""

import hashlib
import re

from labelsieve.service.event_names import qualified, stem
from labelsieve.service.serving.scorer_reports import Report, Scored
from labelsieve.service.storage.tables import Store

_QUALIFIED = re.compile(r"(.*)#[0-9a-f]{12}", re.DOTALL)


class Forgotten:
    def __init__(self, store: Store) -> None:
        self._digests = store.table("forgotten", bool)
        """True for a name. False for an id that is not forgotten itself, though one of its events is."""

    def add(self, name: str) -> None:
        self._digests[_digest(name)] = True
        if found := _QUALIFIED.fullmatch(name):
            self._digests.setdefault(_digest(found[1]), False)

    def name_of(self, identifier: str, event: bytes | None = None) -> str | None:
        """The forgotten name that covers this id or request, or this event with it."""
        if not self._digests:
            return None
        if whole := self._digests.get(_digest(identifier)):
            return identifier
        if whole is False and event is not None:
            name = qualified(identifier, event)
            return name if self._digests.get(_digest(name)) else None
        found = _QUALIFIED.fullmatch(identifier)
        return found[1] if found and self._digests.get(_digest(found[1])) else None

    def removed_from(self, report: Report) -> Report:
        def kept(scored: Scored) -> Scored | None:
            return scored if self.name_of(scored.id, scored.event) is None else None

        return report.with_events(kept) if self._digests else report


def _digest(name: str) -> str:
    return hashlib.blake2b((name if _QUALIFIED.fullmatch(name) else stem(name)).encode(), digest_size=12).hexdigest()
