"""A scorer and a learner joined by their real messages, with a clock that the test moves."""

import json
from collections import defaultdict

import numpy as np

from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import SavedState
from labelsieve.streams.messages import Record


def two_blobs(count, seed=0, noise=0.0, prefix="e"):
    """Events with three numbers and a category; the class is the side of a plane."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3))
    above = (x[:, 0] + x[:, 1] + noise * random.logistic(size=count)) > 0
    return [
        {"id": f"{prefix}{row}", "a": a, "b": 100 * b, "c": c, "shop": "xyz"[row % 3], "label": "up" if up else "down"}
        for row, ((a, b, c), up) in enumerate(zip(x.tolist(), above, strict=True))
    ]


class World:
    def __init__(self, **settings):
        self.settings = Settings(**{"budget": "10%", "quiz_share": 0, **settings})
        self.scorer, self.learner = Scorer(self.settings), Learner(self.settings)
        self.now = 0.0
        self.topics = defaultdict(list)
        self.truth = {}
        self.answered = set()
        self.saved = SavedState(b"", None, {})
        self._offset = 0

    def send_events(self, events):
        self.truth |= {event["id"]: event.get("label") for event in events}
        self.deliver(self.scorer.process(self.records("events", events)))

    def send_labels(self, *answers):
        self.deliver(self.learner.process(self.records("labels", answers), self.now))

    def wait(self, seconds):
        self.now += seconds
        self.send_labels()

    def answer(self, label_of=None):
        """Answer each request that has not been put to the labeller yet."""
        label_of = label_of or self.truth.get
        ids = [request["id"] for request in self.requests if request["id"] not in self.answered]
        self.answered.update(ids)
        self.send_labels(*({"id": each, "label": label_of(each)} for each in ids if label_of(each) is not None))

    def run(self, events, batch=50, seconds=1.0, label_of=None):
        for start in range(0, len(events), batch):
            self.now += seconds
            self.send_events(events[start : start + batch])
            self.answer(label_of)

    def save(self, with_model=True):
        saved = self.saved.after(self.learner.changes(with_model))
        self.saved = saved._replace(entries=dict(sorted(saved.entries.items(), reverse=True)))

    def restart(self, with_model=True):
        self.save(with_model)
        self.scorer, self.learner = Scorer(self.settings), Learner(self.settings, self.saved.copy())
        self.deliver([])

    def records(self, topic, bodies):
        values = [body if isinstance(body, bytes) else json.dumps(body).encode() for body in bodies]
        self._offset += len(values)
        first = self._offset - len(values)
        return [Record(self.settings.topic(topic), 0, first + n, None, value) for n, value in enumerate(values)]

    def deliver(self, messages):
        reports = []
        for message in messages:
            topic = message.topic.split(".")[-1]
            if topic == "candidates":
                reports.append(message.value)
            else:
                self.topics[topic].append(message.value and json.loads(message.value))
        if reports:
            self.deliver(self.learner.process(self.records("candidates", reports), self.now))
        elif model := self.learner.new_model():
            self.scorer.load_model(model)

    @property
    def requests(self):
        return self.topics["requests"]

    @property
    def outcomes(self):
        return {name: count for name, count in self.learner.status().outcomes.items() if count}

    def figures(self):
        self.wait(10)
        return self.learner.status().figures

    def probabilities(self, events):
        """By class name, so that the order in which classes were met does not matter."""
        classifier = self.scorer.model.fitted
        return classifier.predict(events).outputs[:, np.argsort(classifier.classes)]

    def error(self, last=None):
        served = self.topics["predictions"][-(last or 0) :]
        return np.mean([each["prediction"] != self.truth[each["id"]] for each in served])
