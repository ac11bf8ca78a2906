"""People with names, and a machine, who answer a World's requests."""

import random

from tests.service.world import World


class Team(World):
    """`people` has a function from the event and its true label to the answer, for each name."""

    def __init__(self, people, machine=None, **settings):
        super().__init__(**settings | ({"machine": {"budget": machine[0]}} if machine else {}))
        self.people, self.machine = people, machine and machine[1]
        self._draw, self._seen = random.Random(0), {"requests": 0, "machine-requests": 0}

    def answer(self, label_of=None):
        answers = []
        for request in self._new("requests"):
            if free := [name for name in self.people if name not in request.get("answered_by", ())]:
                name = self._draw.choice(free)
                label = self.people[name](request["event"], self.truth[request["id"]])
                answers.append({"id": request["id"], "label": label, "labeller": name})
        for request in self._new("machine-requests") if self.machine else ():
            label = self.machine(request["event"], self.truth[request["id"]])
            answers.append({"id": request["id"], "label": label, "labeller": "llm", "source": "machine"})
        self.send_labels(*answers)

    @property
    def examples(self):
        return {each["id"]: each for each in self.topics["examples"] if each}

    @property
    def labellers(self):
        return {each.name: each for each in self.learner.status().labellers}

    def _new(self, topic):
        start, self._seen[topic] = self._seen[topic], len(self.topics[topic])
        return self.topics[topic][start:]


def careful(event, truth):
    return truth


def careless(seed=0, right=0.0):
    draw = random.Random(seed)
    return lambda event, truth: truth if draw.random() < right else draw.choice(["up", "down"])
