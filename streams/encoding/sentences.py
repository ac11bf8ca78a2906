"""Embeds text with a sentence-transformers model."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.encoding.hashing import MAX_TEXT_LENGTH
from labelsieve.streams.errors import UserError
from labelsieve.streams.values import Floats

_REMEMBERED_TEXTS = 20_000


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
        self._recent: OrderedDict[str, NDArray[np.float32]] = OrderedDict()
        self._lock = threading.Lock()

    def move_to(self, device: str) -> None:
        with self._lock:
            self._model.to(device)

    def embed(self, texts: Sequence[str]) -> Floats:
        """A row for each text; NaN for an empty one."""
        texts = [text[:MAX_TEXT_LENGTH].strip().encode(errors="replace").decode() for text in texts]
        rows = np.full((len(texts), self.width), np.nan)
        with self._lock:
            if new := [text for text in dict.fromkeys(texts) if text and text not in self._recent]:
                self._recent.update(zip(new, map(np.array, self._run(new)), strict=True))
            for row, text in enumerate(texts):
                if text:
                    self._recent.move_to_end(text)
                    rows[row] = self._recent[text]
            while len(self._recent) > _REMEMBERED_TEXTS:
                self._recent.popitem(last=False)
        return rows

    def _run(self, texts: list[str]) -> NDArray[np.float32]:
        return np.asarray(self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False), np.float32)


@functools.cache
def sentence_model(name: str) -> SentenceModel:
    return SentenceModel(name)
