"""Chooses the next rows to label from a fixed pool, with the daemon's own model and query rules.

The pool is read twice and never held whole: once for a sample and the labelled rows, and once to score it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from labelsieve.service.api.events import EventReader
from labelsieve.service.api.frames import Frame, frame_events, is_frame
from labelsieve.service.api.json_forms import is_missing
from labelsieve.service.api.shortlist import Shortlist
from labelsieve.service.event_names import qualified, same_event
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.serving.quota import SAMPLE_SIZE
from labelsieve.service.settings import Settings
from labelsieve.service.target_file import MOST_TARGETS, read_targets
from labelsieve.service.targets import matches
from labelsieve.service.tasks.known import TASKS
from labelsieve.service.training.fitting import Fitting
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.encoding.trials import Jury
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.files.columns import LABEL
from labelsieve.streams.files.unpacking import UTF8
from labelsieve.streams.files.write import csv_cell
from labelsieve.streams.messages import Value
from labelsieve.streams.sequences import Reservoir

MOST_PICKS = 2000
_LEAST_SHORTLIST = 1000
_LEAST_TO_DISTIL = 50_000
"""In a pool of this many rows, a distilled model saves more time than it takes to make."""

Chunks = Callable[[], Iterable[Sequence[Event]]]
"""Reads a pool from its start, a chunk of rows at a time."""


@dataclass(frozen=True)
class Selection:
    rows: list[Event]
    """Best first. Each has an id, which is its number in the pool (from 0) if it had none."""
    model: Fitted | None
    """What the labels so far teach; None without any."""
    pool_size: int
    labels: int


class _Chunk(NamedTuple):
    ids: list[str]
    rows: Sequence[Event]


class _Answer(NamedTuple):
    row: int
    label: Value
    event: Event
    """What the row holds beside its label."""


_Answers = dict[str | int, list[_Answer]]
"""By id, or by number where there is none. A later one for the same event corrects an earlier one."""


def select_rows(
    pool: Sequence[Event] | Frame | Chunks,
    labels: Iterable[Event] | Frame,
    count: int,
    settings: Settings,
    file_encoding: str = UTF8,
) -> Selection:
    """The `count` rows of `pool` most worth a label; fewer only if it has no more distinct rows without one.

    Each of `labels` has a "label", and either the id of a row of the pool or that event's own fields.
    `file_encoding` is that of `targets.file`. Raises UserError for a label or a row that cannot be used.

    >>> pool = [{"id": f"r{row}", "size": row * 37 % 100} for row in range(100)]
    >>> labels = [row | {"label": row["size"] >= 50} for row in pool[:10]]
    >>> 40 < select_rows(pool, labels, 1, Settings()).rows[0]["size"] < 60
    True
    """
    if not 1 <= count <= MOST_PICKS:
        raise UserError(f"choose from 1 to {MOST_PICKS:,} rows at a time, not {count:,}")
    if settings.model.recipe.self_contained:
        raise UserError(f"the strategy {settings.model.strategy} decides one event at a time, and cannot rank a pool")
    decoder = Decoder(settings.events)
    chunks = pool if callable(pool) else _checked_chunks(pool, settings)
    answers = _read_answers(frame_events(labels, settings.events) if is_frame(labels) else labels, decoder, settings)
    survey = _Survey(_identified(chunks, decoder), answers, settings, read_targets(settings.targets, file_encoding))

    # A pool has no time order, and labels that are sorted by class would look like drift.
    random = np.random.default_rng(settings.seed)
    examples = [survey.examples[index] for index in random.permutation(len(survey.examples))]
    events, values = [example.event for example in examples], [example.label for example in examples]
    encoding = infer_encoding(survey.sample, events[:SAMPLE_SIZE], settings.features, Jury(values[:SAMPLE_SIZE]))
    fitting, known = Fitting(settings), encoding.encode(events)
    fitting.sampler.aim(encoding.encode(survey.targets))
    model = fitting.from_scratch(encoding, encoding.encode(survey.sample), known, values)

    screen = fitting.fitted(encoding, distilled=True) if survey.size >= _LEAST_TO_DISTIL else model
    shortlist = Shortlist(max(_LEAST_SHORTLIST, 3 * count), screen, known, random)
    for ids, rows in _identified(chunks, decoder):
        shortlist.add(encoding.encode(rows), ids, rows, np.array([name not in survey.ids for name in ids], np.bool_))
    x, candidates = shortlist.best()
    picks = fitting.sampler.rank(x, x[:0], count).rows.tolist() if len(x) else []
    # The rule passes over near-copies. They come last, so that a small pool still gives what was asked for.
    picks = list(dict.fromkeys([*picks, *range(len(x))]))[:count]
    chosen = ((name, dict(row)) for name, row in map(candidates.__getitem__, picks))
    id_field = settings.events.id_field
    named = [row if decoder.identifier(row) else {id_field: None} | row | {id_field: name} for name, row in chosen]
    return Selection(named, model, survey.size, len(examples))


class _Survey:
    """What the first reading of the pool finds."""

    def __init__(self, chunks: Iterable[_Chunk], answers: _Answers, settings: Settings, targets: list[Event]) -> None:
        sample, on_target = Reservoir[Event](SAMPLE_SIZE, settings.seed), Reservoir[Event](MOST_TARGETS, settings.seed)
        found: dict[str | int, Event] = {}
        shared: set[str | int] = set()
        self._reader = EventReader(settings.events)
        # An id such as -a comes back from a CSV file with the apostrophe that kept it from being a formula.
        spelled = {key: key for key in answers if isinstance(key, str)}
        spelled = {key[1:]: key for key in spelled if csv_cell(key[1:]) == key} | spelled
        for ids, rows in chunks:
            sample.extend(rows)
            if settings.targets.where:
                on_target.extend([row for row in rows if matches(settings.targets, row)])
            for place in compress(range(len(ids)), map(spelled.__contains__, ids)):
                if (key := spelled[ids[place]]) not in found:
                    found[key] = rows[place]
                elif key not in shared and not same_event(self._json(found[key]), self._json(rows[place])):
                    shared.add(key)
        if not sample.seen:
            raise UserError("the pool has no rows")
        self.size, self.sample, self.targets = sample.seen, sample.items(), targets + on_target.items()
        if settings.targets.given and not self.targets:
            raise UserError("no row of the pool matches targets.where")
        self.ids = {name for name, key in spelled.items() if key in found and key not in shared}
        """Each names one event of the pool, which has a label."""
        self.examples: list[_Answer] = []
        fields = {name for row in self.sample for name in row} - {LABEL, settings.events.id_field}
        for name, given in answers.items():
            if name in found and name not in shared:
                self.examples.append(given[-1]._replace(event=found[name]))
            else:
                self.examples += self._own_events(name, given, fields, is_shared=name in shared)

    def _own_events(self, key: str | int, answers: list[_Answer], fields: set[str], is_shared: bool) -> list[_Answer]:
        """Where an id names no one row of the pool, events are told apart by their content, as in the daemon."""
        for answer in answers:
            if fields.isdisjoint(answer.event):
                rows = "several rows" if is_shared else "no row"
                cause = f"the pool has {rows} with the id {key!r}" if isinstance(key, str) else "it has no id"
                raise UserError(f"label {answer.row:,} cannot be used: {cause}, and it has none of the pool's fields")
        if len(answers) == 1:
            return answers
        return list({qualified(str(key), self._json(answer.event)): answer for answer in answers}.values())

    def _json(self, event: Event) -> bytes:
        return self._reader.read([event], 0).json_of(0)


def _read_answers(rows: Iterable[Event], decoder: Decoder, settings: Settings) -> _Answers:
    """A blank label says nothing."""
    read, answers = TASKS[settings.task].label_reader(settings), _Answers()
    for number, row in enumerate(rows, 1):
        if is_missing(label := row.get(LABEL)) or (isinstance(label, str) and not label.strip()):
            continue
        event = row["event"] if isinstance(row.get("event"), dict) else row
        try:
            identifier = decoder.identifier(row) or decoder.identifier(event)
            answers.setdefault(identifier or number, []).append(_Answer(number, read(label), event))
        except BadMessageError as error:
            raise UserError(f"label {number:,} cannot be used: {error.detail}") from None
    return answers


def _checked_chunks(pool: Sequence[Event] | Frame, settings: Settings) -> Chunks:
    """Raises UserError for a row that `Sieve` would refuse."""
    rows = frame_events(pool, settings.events) if is_frame(pool) else pool
    reader, starts = EventReader(settings.events), range(0, len(rows), SAMPLE_SIZE)
    for start in starts:
        reader.read(rows[start : start + SAMPLE_SIZE], start)
    return lambda: (rows[start : start + SAMPLE_SIZE] for start in starts)


def _identified(chunks: Chunks, decoder: Decoder) -> Iterator[_Chunk]:
    start = 0
    for rows in chunks():
        try:
            given = decoder.identifiers(rows)
        except BadMessageError:
            given = [_identifier(decoder, row, number) for number, row in enumerate(rows, start + 1)]
        yield _Chunk([name or str(number) for number, name in enumerate(given, start)], rows)
        start += len(rows)


def _identifier(decoder: Decoder, row: Event, number: int) -> str | None:
    try:
        return decoder.identifier(row)
    except BadMessageError as error:
        raise UserError(f"row {number:,} of the pool cannot be used: {error.detail}") from None
