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
    machine_requests: int = 0


def audit(topics, accounts, share, advance, machine_share=0.0):
    """Every broken promise, as a sentence. `topics` holds the committed records by short name, once all is done."""
    predictions, requests, for_machine, examples, rejected = (
        [json.loads(record.value) for record in topics.get(name, ()) if record.value is not None]
        for name in ("predictions", "requests", "machine-requests", "examples", "rejected")
    )
    sources = [body["source"] for body in rejected]
    bad_events, bad_labels = (
        Counter((source["partition"], source["offset"]) for source in sources if source["topic"].endswith(name))
        for name in ("events", "labels")
    )
    events = Counter(_id(record) for record in topics["events"] if record[:2] not in bad_events)
    predicted = Counter(body["id"] for body in predictions)
    asked = Counter((body["id"], body.get("round", 1)) for body in requests)
    asked_machine = Counter(body["id"] for body in for_machine)
    labels = len(topics["labels"]) - accounts.waiting
    counted = Accounts(events.total(), len(requests), labels, accounts.waiting, len(for_machine))
    wrong_labels, rewritten, absent = _compare_labels(topics["labels"], bad_labels, examples)
    taught = {body["id"] for body in examples if body["kind"] == "unrequested"}
    findings = {
        "events have no prediction or rejection": list(events - predicted),
        "sound events were rejected": [
            record[:2] for record in topics["events"] if record[:2] in bad_events and _id(record)
        ],
        "events were predicted twice": list(predicted - events),
        "records were rejected twice": [place for place, n in (*bad_events.items(), *bad_labels.items()) if n > 1],
        "events were requested twice": [
            identifier for identifier, times in (asked + asked_machine).items() if times > 1
        ],
        "second opinions were asked without a first": [
            body["id"] for body in requests if body.get("round", 1) > 1 and not body.get("answered_by")
        ],
        "requests are for no event": list({body["id"] for body in requests + for_machine} - events.keys() - taught),
        "requests are over the budget": list(asked)[int(share * events.total() + advance + 1e-6) :],
        "machine requests are over their budget": list(asked_machine)[int(machine_share * events.total() + 1e-6) :],
        "examples do not hold each labeller's last label": wrong_labels,
        "examples have a label that no vote gives": [body["id"] for body in examples if not _is_supported(body)],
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
    """Each history is that of one labeller's vote for one event."""
    sent, written = defaultdict(lambda: defaultdict(list)), defaultdict(lambda: defaultdict(list))
    for record in labels:
        if record[:2] not in rejected:
            body = json.loads(record.value)
            _extend(sent[body["id"]][body.get("labeller"), body.get("source", "person")], body["label"])
    repeated, latest = [], {}
    for example in examples:
        votes = {(vote["labeller"], vote["source"]): vote["label"] for vote in example.get("votes", ())}
        for voter in {*votes, *written[example["id"]]}:
            _extend(written[example["id"]][voter], votes.get(voter))
        repeated += [example["id"]] * (latest.get(example["id"]) == example)
        latest[example["id"]] = example
    pairs = [(key, sent[key][voter], written[key][voter]) for key in written for voter in {*sent[key], *written[key]}]
    wrong = [key for key, given, held in pairs if (given or [None])[-1] != (held or [None])[-1]]
    rewritten = repeated + [key for key, given, held in pairs if len(held) > len(given)]
    absent = [key for key in sent if key not in written and any(sent[key].values())]
    return wrong, rewritten, absent


def _extend(history, label):
    if label != (history[-1] if history else None):
        history.append(label)


def _is_supported(example):
    """An outcome outranks people, and they outrank a machine."""
    for source in ("outcome", "person", "machine"):
        if labels := [vote["label"] for vote in example.get("votes", ()) if vote["source"] == source]:
            return example["label"] in labels
    return example["label"] is None


def _id(record):
    try:
        identifier = json.loads(record.value)["id"]
    except TypeError, ValueError, KeyError:
        return None
    return identifier if isinstance(identifier, str) else None
