"""Benchmark streams: raw rows for labelsieve, prepared features for the peers."""

import csv
import gzip
import random
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

TABULAR = ("adult", "magic", "letter", "pendigits", "spambase", "nursery", "mushroom")
DRIFTING = ("electricity", "weather")
PIXELS = ("mnist", "fashion-mnist")
GROUPS = {"tabular": TABULAR, "drifting": DRIFTING, "pixels": PIXELS}

SHUFFLED_ROWS = 15_000
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
"""Where Debian's dataset-fashion-mnist puts its files."""

Table = tuple[list[str], list[list[str]]]
"""A header and rows of cells, with the label last."""


@dataclass(frozen=True)
class Stream:
    name: str
    seed: int
    columns: list[str]
    rows: list[list[str]]
    """Feature cells as the source has them; a missing value is empty."""
    labels: list[str]
    """The truth, on which error is judged."""
    answers: list[str]
    """What the labeller says when asked."""

    def with_wrong_answers(self, share: float) -> Stream:
        """Each answer is, with this probability, one of the other classes."""
        draw = random.Random(f"wrong answers {self.seed}")
        classes = sorted(set(self.labels))
        answers = [
            draw.choice([other for other in classes if other != label]) if draw.random() < share else label
            for label in self.labels
        ]
        return replace(self, answers=answers)

    def write_csv(self, path: Path) -> None:
        """Write the raw rows with the labeller's answers in the column `label`."""
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow([*self.columns, "label"])
            writer.writerows([*row, answer] for row, answer in zip(self.rows, self.answers, strict=True))


def load_stream(data: Path, name: str, seed: int, limit: int | None = SHUFFLED_ROWS) -> Stream:
    """Shuffle `data`/NAME.csv.gz and keep `limit` rows. Drifting streams run whole and in order."""
    header, rows = _read_fashion_mnist() if name == "fashion-mnist" else _read_csv(data / f"{name}.csv.gz")
    if name not in DRIFTING:
        rows = rows.copy()
        random.Random(seed).shuffle(rows)
        rows = rows[:limit]
    labels = [row[-1] for row in rows]
    return Stream(name, seed, header[:-1], [row[:-1] for row in rows], labels, labels)


def prepared_features(stream: Stream) -> NDArray[np.float64]:
    """One-hot categories and standardised numbers, with statistics from the whole stream."""
    if stream.name in PIXELS:
        # A scale per pixel would blow up the nearly blank borders, which hurts the kernel peers.
        pixels = np.array(stream.rows, dtype=np.float64)
        centred = pixels - pixels.mean(axis=0)
        return centred / centred.std()
    return np.hstack([_prepare_column(cells) for cells in zip(*stream.rows, strict=True)])


def _prepare_column(cells: tuple[str, ...]) -> NDArray[np.float64]:
    try:
        numbers = np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        categories, codes = np.unique(cells, return_inverse=True)
        return np.eye(len(categories))[codes]
    return np.nan_to_num((numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1))[:, None]


@lru_cache(maxsize=1)
def _read_csv(path: Path) -> Table:
    with gzip.open(path, "rt", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return header, rows


@lru_cache(maxsize=1)
def _read_fashion_mnist() -> Table:
    def read_idx(kind: str, header_bytes: int) -> NDArray[np.uint8]:
        parts = [(FASHION_MNIST / f"{split}-{kind}-ubyte.gz").read_bytes() for split in ("train", "t10k")]
        return np.concatenate([np.frombuffer(gzip.decompress(part), np.uint8, offset=header_bytes) for part in parts])

    labels = read_idx("labels-idx1", header_bytes=8)
    images = read_idx("images-idx3", header_bytes=16).reshape(len(labels), -1)
    spelled = np.array([str(value) for value in range(256)], dtype=object)  # 55 million cells share 256 strings
    header = [*(f"pixel{index}" for index in range(images.shape[1])), "label"]
    return header, spelled[np.column_stack([images, labels])].tolist()
