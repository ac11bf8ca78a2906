"""What `labelsieve check` looks at before a daemon runs. It changes nothing."""

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from labelsieve.service.daemon.first_start import refuse_namesakes
from labelsieve.service.settings import Settings
from labelsieve.service.target_file import read_targets
from labelsieve.service.topics import election_group, learner_group, open_transport, scorer_group, topic_layout
from labelsieve.streams.embedded.log import FILE_NAME
from labelsieve.streams.errors import UserError
from labelsieve.streams.kafka.permissions import Permissions

_NEEDLESS = {"READ": {"requests", "machine-requests", "predictions", "rejected"}, "WRITE": {"events", "labels"}}
"""The topics on which the daemon does without each permission."""


class Finding(NamedTuple):
    level: Literal["ok", "note", "FIX"]
    """`FIX` keeps a daemon from working. A `note` is a risk, or something that cannot be known yet."""
    text: str


def findings(settings: Settings) -> Iterator[Finding]:
    yield Finding("ok", f"Settings: {settings.task}, a budget of {settings.budget} and {settings.advance} in advance.")
    log = _kafka if settings.kafka.bootstrap_servers else _embedded_log
    checks: tuple[Callable[[Settings], Iterator[Finding]], ...] = _port, log, _learner
    for check in checks:
        try:
            yield from check(settings)
        except UserError as error:
            yield Finding("FIX", str(error))


def _port(settings: Settings) -> Iterator[Finding]:
    host, port = settings.http.host, settings.http.port
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            yield Finding("note", f"{host}:{port} is in use. Unless that is this daemon, set another http.port.")
        else:
            yield Finding("FIX", f"Cannot listen on {host}:{port}: {error.strerror}. Check http.host and http.port.")
    else:
        yield Finding("ok", f"The status page and the metrics can listen on {host}:{port}.")


def _learner(settings: Settings) -> Iterator[Finding]:
    """Starting one reads the targets, and loads the text model and the river members."""
    from labelsieve.service.engine.learner import Learner

    Learner(settings, targets=read_targets(settings.targets))
    yield Finding("ok", f"The strategy {settings.model.strategy} starts.")
    if settings.events.text_model:
        yield Finding("ok", f"The text model {settings.events.text_model} loads.")
    if settings.events.schema_registry_url:
        yield Finding("note", "The schema registry is not checked: it is first asked when an Avro event comes.")


def _embedded_log(settings: Settings) -> Iterator[Finding]:
    folder = settings.data_dir.absolute()
    nearest = next(path for path in (folder / FILE_NAME, folder, *folder.parents) if os.path.exists(path))
    exists = nearest == folder / FILE_NAME
    place = folder if exists else nearest
    if not (place.is_dir() and os.access(place, os.W_OK | os.X_OK) and os.access(nearest, os.W_OK)):
        raise UserError(f"Cannot write the embedded log in {folder}. Set data_dir to a folder that you may write to.")
    if exists:
        with open_transport(settings, create_topics=False):
            yield Finding("ok", f"The embedded log in {folder} opens.")
    else:
        yield Finding("ok", f"An embedded log will be made in {folder}. For Kafka, set kafka.bootstrap_servers.")


def _kafka(settings: Settings) -> Iterator[Finding]:
    options = settings.kafka
    with closing(Permissions(options)) as permissions:
        user = f" as {options.sasl_username}" if options.sasl_username else ""
        yield Finding("ok", f"Kafka at {options.bootstrap_servers} answers over {options.security_protocol}{user}.")
        if options.security_protocol == "SASL_PLAINTEXT":
            yield Finding("note", "SASL_PLAINTEXT is not encrypted. Prefer kafka.security_protocol SASL_SSL.")
        yield from _topics(settings, permissions)
        yield from (groups := list(_groups(settings, permissions)))
    if all(finding.level != "FIX" for finding in groups):
        with open_transport(settings, create_topics=False) as transport:
            refuse_namesakes(settings, transport)


def _topics(settings: Settings, permissions: Permissions) -> Iterator[Finding]:
    layout = {topic.name: topic for topic in topic_layout(settings)}
    allowed, usable, absent = permissions.on_topics(list(layout)), [], []
    for short in settings.short_topics:
        name = settings.topic(short)
        operations = allowed[name]
        if operations is None and (refusal := permissions.creation_refusal(layout[name])):
            kind = "compacted topic" if layout[name].compacted else "topic"
            yield Finding("FIX", f"Create the {kind} {name}. Kafka refuses to: {refusal}")
        elif operations is None:
            absent.append(name)
        elif lacking := [each for each, topics in _NEEDLESS.items() if short not in topics and each not in operations]:
            yield Finding("FIX", f"Allow {' and '.join(lacking)} on the topic {name}.")
        else:
            usable.append(layout[name])
            if short == "candidates" and "DELETE" not in operations:
                yield Finding("note", f"Allow DELETE on the topic {name}, or its events stay until retention ends.")
    if absent:
        yield Finding("note", f"The daemon will create {', '.join(absent)}. Check again then for their permissions.")
    if usable:
        yield Finding("ok", f"{len(usable)} of {len(layout)} topics exist, with the permissions that the daemon needs.")
        with open_transport(settings, create_topics=False) as transport:
            yield from (Finding("note", hazard) for hazard in transport.hazards(usable))


def _groups(settings: Settings, permissions: Permissions) -> Iterator[Finding]:
    groups = scorer_group(settings), learner_group(settings), election_group(settings)
    allowed = {group: permissions.on_group(group) for group in groups}
    denied = [group for group, operations in allowed.items() if operations is not None and "READ" not in operations]
    if denied:
        yield Finding("FIX", f"Allow READ on the groups {', '.join(denied)}.")
    elif unused := [group for group, operations in allowed.items() if operations is None]:
        yield Finding("ok", f"The groups are visible. READ shows once they are in use: {', '.join(unused)}.")
    else:
        yield Finding("ok", "The consumer groups may be joined.")
    if all(map(permissions.may_transact, groups[:2])):
        yield Finding("ok", "Transactions may be started.")
    else:
        yield Finding("FIX", f"Allow WRITE on the transactional ids with the prefix '{settings.name}.'.")
