"""Checks the promises against what the public topics hold. It shares no code with the daemon."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple


class Stored(NamedTuple):
    partition: int
    offset: int
    value: bytes | None


class Accounts(NamedTuple):
    """What the learner says that it has counted."""

    events: int
    requests: int
    labels: int
    waiting: int


def audit(topics, accounts, share, advance):
    """Every broken promise, as a sentence. `topics` holds the committed records by short name, once all is done."""
    predictions, requests, examples, rejected = (
        [json.loads(record.value) for record in topics[name] if record.value is not None]
        for name in ("predictions", "requests", "examples", "rejected")
    )
    sources = [body["source"] for body in rejected]
    bad_events, bad_labels = (
        Counter((source["partition"], source["offset"]) for source in sources if source["topic"].endswith(name))
        for name in ("events", "labels")
    )
    events = Counter(_id(record) for record in topics["events"] if record[:2] not in bad_events)
    predicted = Counter(body["id"] for body in predictions)
    asked = Counter(body["id"] for body in requests)
    counted = Accounts(events.total(), len(requests), len(topics["labels"]) - accounts.waiting, accounts.waiting)
    wrong_labels, rewritten, absent = _compare_labels(topics["labels"], bad_labels, examples)
    findings = {
        "events have no prediction or rejection": list(events - predicted),
        "sound events were rejected": [
            record[:2] for record in topics["events"] if record[:2] in bad_events and _id(record)
        ],
        "events were predicted twice": list(predicted - events),
        "records were rejected twice": [place for place, n in (*bad_events.items(), *bad_labels.items()) if n > 1],
        "events were requested twice": [identifier for identifier, times in asked.items() if times > 1],
        "requests are for no event": list(asked.keys() - events.keys()),
        "requests are over the budget": list(asked)[int(share * events.total() + advance + 1e-6) :],
        "examples do not hold the last label sent": wrong_labels,
        "labels were taken more than once": rewritten,
        "labels are neither examples, rejected nor waiting": absent if len(absent) > accounts.waiting else [],
        "of the learner's counts differ from the topics": [
            f"{name}: {said} != {found}"
            for name, said, found in zip(Accounts._fields, accounts, counted, strict=True)
            if said != found
        ],
    }
    return [f"{len(cases)} {finding}, such as {cases[:3]}" for finding, cases in findings.items() if cases]


def _compare_labels(labels, rejected, examples):
    changes = defaultdict(list)
    for record in labels:
        if record[:2] not in rejected:
            body = json.loads(record.value)
            history = changes[body["id"]]
            if body["label"] != (history[-1] if history else None):
                history.append(body["label"])
    written = defaultdict(list)
    for example in examples:
        written[example["id"]].append(example["label"])
    wrong = [identifier for identifier, labels in written.items() if labels[-1:] != changes[identifier][-1:]]
    rewritten = [identifier for identifier, labels in written.items() if len(labels) > len(changes[identifier])]
    absent = [identifier for identifier, history in changes.items() if history and identifier not in written]
    return wrong, rewritten, absent


def _id(record):
    try:
        identifier = json.loads(record.value)["id"]
    except TypeError, ValueError, KeyError:
        return None
    return identifier if isinstance(identifier, str) else None
