"""The figures at moments spread evenly over all events, for the status page's charts. It is bounded."""

from labelsieve.ops.status import Moment
from labelsieve.service.storage.tables import Store

_MOST_MOMENTS = 200


class History:
    def __init__(self, store: Store) -> None:
        self._table = store.table("history", Moment)
        self._moments = sorted(self._table.rows(), key=lambda moment: moment.events)

    def including(self, now: Moment) -> list[Moment]:
        """The newest moment changes all the time, so it is stored only once it is far enough from the last."""
        moments = self._moments
        while moments and moments[-1].events > now.events:
            self._drop(-1)
        last = moments[-1].events if moments else 0
        if now.events > last and now.events - last >= 2 * now.events / _MOST_MOMENTS:
            moments.append(now)
        if moments and moments[-1].events == now.events and self._table.get(str(now.events)) != now:
            moments[-1] = self._table[str(now.events)] = now
        if len(moments) > _MOST_MOMENTS:
            self._drop(min(range(1, len(moments) - 1), key=lambda at: moments[at + 1].events - moments[at - 1].events))
        return moments.copy() if last == now.events or moments[-1:] == [now] else [*moments, now]

    def _drop(self, index: int) -> None:
        del self._table[str(self._moments.pop(index).events)]
