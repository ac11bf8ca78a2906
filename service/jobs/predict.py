"""Predicts the rows of a file with an exported model."""

from collections.abc import Iterator
from pathlib import Path

from labelsieve.logs import Log
from labelsieve.service.api.model import Model
from labelsieve.streams.decoding.event_batch import keys_of, renamed
from labelsieve.streams.files.columns import missing_column, respelled
from labelsieve.streams.files.read import read_chunks
from labelsieve.streams.messages import Prediction
from labelsieve.streams.options import NO_LIMITS

_MOST_NAMED = 20

log = Log(__name__)


def predict_file(model: Model, file: Path, encoding: str) -> Iterator[list[Prediction]]:
    """A column may be spelled as a label's may. Raises UserError if the first rows have none of the model's fields."""
    model = model.typed_like([])  # Classes are text, as on the predictions topic.
    fields, count = set(model.fields), 0
    unseen = set(fields)
    # The model applies its own limits.
    events = NO_LIMITS.model_copy(update={"id_field": model.id_field})
    for rows in read_chunks(file, encoding=encoding, events=events):
        keys = keys_of(rows)
        names = respelled(keys - {model.id_field}, fields)
        unseen -= keys | set(names.values())
        if fields and unseen == fields:
            raise missing_column(sorted(keys), model.fields[0])
        yield list(model.predictions(renamed(rows, names) if names else rows, first_number=count))
        count += len(rows)
    if unseen and count:
        named = sorted(unseen)[:_MOST_NAMED]
        log.warning(
            "the file lacks fields that the model uses; they count as missing", lacking=len(unseen), such_as=named
        )
