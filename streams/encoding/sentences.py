"""Embeds text with a sentence-transformers model."""

import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.encoding.excerpts import spaced_parts
from labelsieve.streams.errors import UserError
from labelsieve.streams.values import Floats

_REMEMBERED_TEXTS = 20_000
_MOST_PARTS = 4
_FILL = 0.9
"""Parts are cut by characters, and some have more tokens than the average."""


class SentenceModel:
    """Remembers recent texts, because the learner meets again what the scorer has just embedded."""

    def __init__(self, name: str) -> None:
        if name.startswith((".", "/", "~")) and not Path(name).is_dir():
            raise UserError(f"cannot load events.text_model {name!r}: there is no such folder")
        try:
            import transformers
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise UserError("events.text_model needs the extra: pip install 'labelsieve[text]'") from None
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            self._model = SentenceTransformer(
                name, device="cpu", trust_remote_code=False, model_kwargs={"use_safetensors": True}
            )
        except Exception as error:  # the hub, the file system and each model type raise their own
            raise UserError(f"cannot load events.text_model {name!r}: {' '.join(str(error).split())}") from None
        self.width = self._run(["a"]).shape[1]
        self._recent: OrderedDict[tuple[str, bool], NDArray[np.float32]] = OrderedDict()
        self._lock = threading.Lock()

    def move_to(self, device: str) -> None:
        with self._lock:
            self._model.to(device)

    def embed(self, texts: Sequence[str], whole: bool = True) -> Floats:
        """A row for each text; NaN for an empty one. Unless `whole`, the model reads as far as it can in one go."""
        texts = [text.strip().encode(errors="replace").decode() for text in texts]
        rows = np.full((len(texts), self.width), np.nan)
        with self._lock:
            if new := [text for text in dict.fromkeys(texts) if text and (text, whole) not in self._recent]:
                vectors = self._run_in_parts(new) if whole else self._run(new)
                self._recent.update({(text, whole): row.copy() for text, row in zip(new, vectors, strict=True)})
            for row, text in enumerate(texts):
                if text:
                    self._recent.move_to_end((text, whole))
                    rows[row] = self._recent[text, whole]
            while len(self._recent) > _REMEMBERED_TEXTS:
                self._recent.popitem(last=False)
        return rows

    def _run_in_parts(self, texts: list[str]) -> NDArray[np.float32]:
        parts = [self._parts(text) for text in texts]
        vectors = self._run([part for each in parts for part in each])
        sums = np.add.reduceat(vectors, np.cumsum([0, *map(len, parts[:-1])]))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9), np.float32)

    def _parts(self, text: str) -> list[str]:
        """Each fits the model. They cover the text, or are spread over it where that would take too many."""
        room = _FILL * (self._model.max_seq_length or math.inf)
        # No character makes more tokens than it has bytes, so most texts need no counting.
        if len(text.encode()) <= room:
            return [text]
        needed = max(len(self._model.tokenizer.tokenize(text, verbose=False)) / room, 1)
        count = min(math.ceil(needed), _MOST_PARTS)
        return spaced_parts(text, count, math.ceil(len(text) / max(needed, count)))

    def _run(self, texts: list[str]) -> NDArray[np.float32]:
        return np.asarray(self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False), np.float32)


@functools.cache
def sentence_model(name: str) -> SentenceModel:
    return SentenceModel(name)
