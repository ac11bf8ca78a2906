"""What a request looks like as a Label Studio task, and what its annotations say."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec

from labelsieve.service.labelling.display import event_lines, printable
from labelsieve.service.labelling.label_studio.client import Annotation, Task
from labelsieve.streams.decoding.decoder import MAX_LABELLER_LENGTH
from labelsieve.streams.messages import Request

_CONTROL = "label"
_ENCODED_ID = "request_id_hex"
_ANSWER_KEYS = ("choices", "taxonomy", "number", "rating", "text")


def labelling_form(classes: Sequence[str] | None) -> str:
    """A labelling config with a choice of these classes, or for None a field for a number."""
    view = Element("View")
    SubElement(view, "Text", name="text", value="$text")
    control = {"name": _CONTROL, "toName": "text", "required": "true"}
    if classes is None:
        SubElement(view, "Number", control)
    else:
        choices = SubElement(view, "Choices", control, choice="single-radio", showInline="true")
        for name in classes:
            # Label Studio takes $word in a value for a variable, and stores the alias as the answer.
            shown = printable(name).replace("$", "\N{FULLWIDTH DOLLAR SIGN}")
            SubElement(choices, "Choice", {"value": shown} | ({"alias": name} if "$" in name else {}))
    indent(view)
    return tostring(view, encoding="unicode")


def task_data(stream: str, request: Request) -> dict[str, Any]:
    """Holds neither the model's guess nor the request's kind: any answer may count towards the risk estimate."""
    text = "\n".join(f"{name}: {value}" for name, value in event_lines(request.event))
    data = {"request_id": request.id, "stream": stream, "text": text, "event": msgspec.json.decode(request.event)}
    if names := ", ".join(filter(None, request.answered_by)):
        data["text"] = f"(A second opinion. Leave it to somebody other than {names}.)\n{text}"
    if request.round > 1:
        data["round"] = request.round
    return dict(_without_nul(data)) | ({_ENCODED_ID: request.id.encode().hex()} if "\0" in request.id else {})


def request_id(stream: str, task: Task) -> str | None:
    """None for a task that somebody else has put in the project."""
    identifier = task.data.get("request_id")
    with suppress(KeyError, TypeError, ValueError):
        identifier = bytes.fromhex(task.data[_ENCODED_ID]).decode()
    return identifier if task.data.get("stream") == stream and isinstance(identifier, str) else None


def task_round(task: Task) -> int:
    return number if type(number := task.data.get("round")) is int else 1


def task_labels(task: Task) -> dict[str, Any]:
    """What each annotator's newest annotation that is not a skip says. The newest of all comes last."""
    labels: dict[str, Any] = {}
    for annotation in sorted(task.annotations, key=lambda each: (each.updated_at, each.id)):
        if (label := _label(annotation)) is not None:
            labels.pop(name := _annotator(annotation), None)
            labels[name] = label
    return labels


def _annotator(annotation: Annotation) -> str:
    address, user = re.search(r"(\S+@\S+), \d+$", annotation.created_username or ""), annotation.completed_by
    name = address[1] if address else f"annotator {user.get('id') if isinstance(user, dict) else user}"
    return name[:MAX_LABELLER_LENGTH]


def _label(annotation: Annotation) -> Any:
    results = [] if annotation.was_cancelled else annotation.result or []
    named = [each for each in results if each.get("from_name") == _CONTROL]
    # In a config with other names, free text is a comment rather than the label.
    keys = _ANSWER_KEYS if named else _ANSWER_KEYS[:-1]
    for result in named or results:
        value = result.get("value")
        for key in keys:
            if isinstance(value, dict) and (answer := value.get(key)) not in (None, []):
                if key == "taxonomy":
                    answer = [" / ".join(map(str, path)) for path in answer]
                # Several choices stay a list, which the learner sends to the rejected topic with its reason.
                return answer[0] if isinstance(answer, list) and len(answer) == 1 else answer
    # So does an answer from any other control. It was paid for, and must not pass for a skip.
    values = (result.get("value") for result in named or results)
    return next((each for each in values if isinstance(each, dict) and _says_something(each)), None)


def _says_something(value: dict[str, Any]) -> bool:
    return any(part not in (None, []) for key, part in value.items() if key != "text")


def _without_nul(value: Any) -> Any:
    """PostgreSQL cannot store one in JSON, and Label Studio then refuses the whole batch."""
    if isinstance(value, dict):
        return {_without_nul(key): _without_nul(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_nul, value))
    return value.replace("\0", "\N{SYMBOL FOR NULL}") if isinstance(value, str) else value
