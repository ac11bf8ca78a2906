"""The one sentence that says what the daemon is waiting for, and what to do about it."""

from typing import NamedTuple

from labelsieve.ops.status import LearnerStatus, Status
from labelsieve.ops.wording import counted, duration

REASONS = (
    *("failed", "log_unreachable", "starting", "restoring", "standing_by", "scorer_only", "events_rejected"),
    *("labels_rejected", "labels_unmatched", "no_events", "paused", "requests_waiting", "settled", "no_budget"),
    *("budget_spent", "nothing_to_ask"),
)
_NEEDS_ACTION = {"failed", "log_unreachable", "events_rejected", "labels_rejected", "labels_unmatched", "paused"}
_CAUSES = {
    "undeclared_class": "their class is not in labels.classes",
    "retired_class": "their class is retired",
    "too_many_classes": "they would pass labels.max_classes",
    "bad_label": "their label is missing or malformed",
    "bad_id": "their id is missing or malformed",
    "invalid_json": "they are not JSON",
    "not_an_object": "they are not JSON objects",
    "too_large": "they are over events.max_bytes",
}
_WITHOUT_A_LEARNER = {
    "starting": "Starting: finding out which replica is the learner.",
    "restoring": "Restoring the labels and the model; the figures follow in a moment.",
    "standing_by": "Another replica is the learner; its page has the requests and the figures.",
    "scorer_only": "This replica only scores; the learner's page has the requests and the figures.",
}


class Advice(NamedTuple):
    reason: str
    """One of REASONS."""
    sentence: str

    @property
    def needs_action(self) -> bool:
        return self.reason in _NEEDS_ACTION


def advice_for(status: Status) -> Advice:
    scorer = status.scorer
    if not status.healthy:
        return Advice("failed", "The daemon has failed; its log says why.")
    if not status.reachable:
        return Advice("log_unreachable", "The log does not answer, so nothing moves; check the brokers or the disk.")
    if scorer and (rejected := sum(scorer.rejected.values())) > scorer.events:
        cause = _cause(max(scorer.rejected, key=scorer.rejected.__getitem__))
        return Advice(
            "events_rejected", f"Most events ({rejected:,}) are rejected, as {cause}; see labelsieve tail rejected."
        )
    return learner_advice(status.learner) if status.learner else Advice(status.stage, _WITHOUT_A_LEARNER[status.stage])


def learner_advice(learner: LearnerStatus) -> Advice:
    machine, waiting = learner.machine, counted(learner.open_requests, "request is", "requests are")
    if learner.label_trouble == "unmatched_label":
        return Advice(
            "labels_unmatched",
            "Recent labels have ids that no known event has; answer with the request's id, or send the event along.",
        )
    if learner.label_trouble:
        cause = _cause(learner.label_trouble)
        return Advice(
            "labels_rejected",
            f"Recent labels were rejected, as {cause}; see labelsieve tail rejected, and send them again.",
        )
    if not learner.events:
        return Advice(
            "no_events", "No events have come yet; send some with labelsieve feed, over HTTP or to the events topic."
        )
    if learner.is_full:
        return Advice("paused", f"Asking is paused at requests.max_open, as {waiting} unanswered; answer or skip some.")
    if learner.open_requests:
        return Advice("requests_waiting", f"{waiting} waiting for a label.")
    if machine and machine.open_requests:
        waiting, is_full = (
            counted(machine.open_requests, "request is", "requests are"),
            machine.open_requests >= learner.max_open,
        )
        return Advice(
            "paused" if is_full else "requests_waiting", f"{waiting} waiting for the machine; is its bridge running?"
        )
    if learner.is_resting:
        return Advice("settled", "More labels no longer help, so only quizzes are asked; there is nothing to do.")
    amount, unit = learner.next_request
    if amount is None:
        return Advice("no_budget", "The budget buys no more labels to learn from; raise it to go on.")
    if amount:
        when = (
            f"within {duration(max(amount, 2))}"
            if unit == "seconds"
            else f"within {counted(amount, 'more event', 'more events')}"
        )
        return Advice("budget_spent", f"The budget is spent for now; it pays for the next request {when}.")
    return Advice(
        "nothing_to_ask", "There is budget, but no event that is worth a label; asking goes on when new ones come."
    )


def _cause(reason: str) -> str:
    return _CAUSES.get(reason, f"they are marked {reason}")
