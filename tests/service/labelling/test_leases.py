import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from labelsieve.service.labelling.leases import Leases
from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message


class Office:
    def __init__(self, settings, log, opened):
        self.settings, self.log, self._opened, self.now = settings, log, opened, 0.0
        requests = ({"id": f"e{number}", "kind": "learn", "event": {}} for number in range(60))
        log.append([Message("labelsieve.requests", None, json.dumps(each).encode()) for each in requests])

    def seat(self):
        return self._opened(OpenRequests(self.settings, self.log)), self._opened(
            Leases(self.settings, self.log, lambda: self.now)
        )

    def take(self, labeller, limit):
        requests, leases = self.seat()
        return [each.id for each in leases.take(requests, labeller, limit)]


@pytest.fixture
def office(tmp_path, opened):
    with open_transport(settings := Settings(data_dir=tmp_path)) as log:
        yield Office(settings, log, opened)


def test_a_lease_lasts_while_it_is_renewed_and_an_abandoned_request_comes_back(office):
    assert (office.take("ana", 2), office.take("ben", 1), office.take("cy", 1)) == (["e0", "e1"], ["e2"], ["e3"])
    office.now = 200
    assert office.take("ben", 1) == ["e2"]
    office.now = 400
    assert office.take("dee", 3) == ["e0", "e1", "e3"]
    assert office.take("ana", 1) == ["e4"]
    office.take("ben", 0)
    assert office.take("cy", 1) == ["e2"]


def test_a_request_whose_answer_is_undone_stays_with_its_labeller(office):
    requests, leases = office.seat()
    office.log.append([requests.answer("e0", "up", labeller="ana")])
    leases.keep("ana", "e0", 1)
    office.log.append([requests.answer("e0", None, True, "ana")])
    assert (office.take("ben", 1), office.take("ana", 1)) == (["e1"], ["e0"])


def test_people_who_race_for_every_request_answer_each_once(office):
    def work(labeller):
        answered = []
        with (
            closing(OpenRequests(office.settings, office.log)) as requests,
            closing(Leases(office.settings, office.log)) as leases,
        ):
            while (held := leases.take(requests, labeller, 2)) or requests.open:
                office.log.append([requests.answer(each.id, "up", labeller=labeller) for each in held[:1]])
                answered += [each.id for each in held[:1]]
        return answered

    with ThreadPoolExecutor(5) as people:
        shares = list(people.map(work, "abcde"))
    assert sorted(name for share in shares for name in share) == sorted(f"e{number}" for number in range(60))
    assert sum(map(bool, shares)) > 1
