"""Events and answers, the bad ones included, for the simulation and the fault suite."""

import json

BAD_EVENTS = [b"{", b"[1]", b"", b"\xff\xfe", b'{"id": {}}', None]
ODD_EVENTS = ['"x": NaN', '"x": 1e300', '"x": [1, 2, 3]', '"x": "text"', '"x": null', '"new": true']


def event(number, random, width=2):
    """The key and value of an event. One in fifty is bad, and one in fifty odd."""
    chance = random.random()
    if chance < 0.02:
        return b"bad", random.choice(BAD_EVENTS)
    if chance < 0.04:
        return None, f'{{"id": "e{number}", {random.choice(ODD_EVENTS)}}}'.encode()
    features = {"x": random.gauss(0, 1)} | {f"y{column}": round(random.gauss(0, 1), 3) for column in range(1, width)}
    return None, json.dumps({"id": f"e{number}", **features}).encode()


def answers(request, random):
    """What an unreliable labeller sends for one request, in order."""
    identifier, x = request["id"], request["event"].get("x")
    truth = "high" if isinstance(x, float) and x > 0 else "low"
    sent = random.choices(
        [[truth], [truth, truth], ["mistake", truth], [truth, None], [None], []], weights=[80, 6, 4, 2, 4, 4]
    )[0]
    bodies = [{"id": identifier, "label": label} for label in sent]
    extra = random.random()
    if extra < 0.03:
        bodies.append({"id": f"unknown-{identifier}", "label": truth})
    elif extra < 0.06:
        bodies.append({"id": f"own-{identifier}", "label": "rare", "event": {"x": 9.0}})
    elif extra < 0.09:
        bodies.append({"label": "no id"})
    return [json.dumps(body).encode() for body in bodies]


def team_answers(request, random):
    """As `answers`, from somebody who has not answered yet. A colleague or an outcome may have a say too."""
    free = [name for name in ("ana", "ben", "cy", None) if name not in request.get("answered_by", ())]
    bodies = signed(answers(request, random), labeller=random.choice(free)) if free else []
    chance, other = random.random(), {"id": request["id"], "label": random.choice(["high", "low", None])}
    if chance < 0.15:
        bodies += signed([json.dumps(other)], labeller="dee", source="outcome" if chance < 0.05 else "person")
    return bodies


def machine_answers(request, random):
    return signed(answers(request, random), labeller="llm", source="machine")


def signed(values, **about):
    return [json.dumps(json.loads(value) | about).encode() for value in values]


ONE_PERSON = {"requests": answers}
TEAM = {"requests": team_answers, "machine-requests": machine_answers}
