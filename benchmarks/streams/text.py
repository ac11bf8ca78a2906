"""Error on text at a fixed label budget: the default beside bags of words, embeddings beside logistic regression."""

import argparse
import base64
import itertools
import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import feature_extraction, linear_model, naive_bayes, optim
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import Stream, load_stream
from benchmarks.harness.peers import PeerFactory, RefittedPeer, VowpalWabbitPeer
from benchmarks.harness.protocol import BATCH, Conditions, Outcome, run_peer
from benchmarks.harness.replays import run_labelsieve
from benchmarks.harness.store import RESULTS, load_runs, save_outcome
from benchmarks.harness.tables import averaged, error_table, table

STREAMS = ("sms_spam", "banking77")
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class RiverTextPeer:
    def __init__(self, make_pipeline: Callable[[], Any], class_count: int, seed: int) -> None:
        self._pipeline = make_pipeline()
        self._class_count = class_count

    def learn(self, texts: NDArray[Any], classes: NDArray[np.int64]) -> None:
        for text, label in zip(texts, classes.tolist(), strict=True):
            self._pipeline.learn_one(text, label)

    def scores(self, texts: NDArray[Any]) -> NDArray[np.float64]:
        scores = np.zeros((len(texts), self._class_count))
        for scored, text in zip(scores, texts, strict=True):
            probabilities = self._pipeline.predict_proba_one(text)
            scored[list(probabilities)] = list(probabilities.values())
        return scores


class VowpalWabbitTextPeer(VowpalWabbitPeer):
    @staticmethod
    def _spell(text: Any) -> str:
        return "| " + " ".join(re.findall(r"\w+|[^\w\s:|]", text.lower()))


def _river(make_model: Callable[[], Any], words: Callable[[], Any] = feature_extraction.BagOfWords) -> PeerFactory:
    return partial(RiverTextPeer, lambda: words() | make_model())


def _vowpal_wabbit(options: str) -> PeerFactory:
    return partial(VowpalWabbitTextPeer, options=f"-b 24 --probabilities {options}")


def _logistic_regression(**options: Any) -> PeerFactory:
    return lambda count, _: RefittedPeer(LogisticRegression(max_iter=1000, **options), count)


BAGS_OF_WORDS: dict[str, PeerFactory] = {
    "river-multinomial-nb": _river(naive_bayes.MultinomialNB),
    "river-softmax": _river(lambda: linear_model.SoftmaxRegression(optim.SGD(0.3))),
    "river-softmax-tfidf": _river(lambda: linear_model.SoftmaxRegression(optim.SGD(1)), feature_extraction.TFIDF),
    "vw-logistic": _vowpal_wabbit("--loss_function logistic"),
    "vw-logistic-fast": _vowpal_wabbit("--loss_function logistic --learning_rate 2"),
    "vw-logistic-bigrams": _vowpal_wabbit("--loss_function logistic --learning_rate 2 --ngram 2"),
    "vw-logistic-affixes": _vowpal_wabbit("--loss_function logistic --learning_rate 2 --affix +3,-3 --spelling _"),
}
ON_EMBEDDINGS: dict[str, PeerFactory] = {
    "logistic-c10": _logistic_regression(C=10),
    "logistic-c100": _logistic_regression(C=100),
    "logistic-c1-balanced": _logistic_regression(class_weight="balanced"),
    "logistic-c10-balanced": _logistic_regression(C=10, class_weight="balanced"),
}
OURS = {"labelsieve": {}, "labelsieve-embedded": {"LABELSIEVE_EVENTS__TEXT_MODEL": SENTENCE_MODEL}}
VECTORS = "labelsieve-vectors"
"""Gets the peers' embeddings as a base64 field, and not the text."""
MODELS = [*OURS, VECTORS, *BAGS_OF_WORDS, *ON_EMBEDDINGS]


def embeddings(stream: Stream, cache: Path) -> NDArray[np.float64]:
    """A row for each text of the stream. They are kept in a file, in the order of the sorted texts."""
    texts, rows = np.unique([text for (text,) in stream.rows], return_inverse=True)
    path = cache / f"{stream.name}.npy"
    if not path.exists():
        from sentence_transformers import SentenceTransformer

        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, SentenceTransformer(SENTENCE_MODEL).encode(texts.tolist(), normalize_embeddings=True))
    return np.load(path)[rows].astype(np.float64)


def run_model(model: str, stream: Stream, conditions: Conditions, results: Path, names: bool = False) -> Outcome:
    if model in OURS:
        # In sorted order, which says nothing about the stream.
        classes = {"LABELSIEVE_LABELS__CLASSES": json.dumps(sorted(set(stream.labels)))} if names else {}
        # In one process, each text is embedded once for all seeds.
        return run_labelsieve(stream, conditions, settings=OURS[model] | classes, in_process=True)
    if model == VECTORS:
        vectors = embeddings(stream, results / "embeddings").astype("<f4")
        packed = replace(stream, rows=[[base64.b64encode(row).decode()] for row in vectors])
        return run_labelsieve(packed, conditions, in_process=True)
    if model in ON_EMBEDDINGS:
        return run_peer(ON_EMBEDDINGS[model], stream, embeddings(stream, results / "embeddings"), conditions)
    return run_peer(BAGS_OF_WORDS[model], stream, np.array([text for (text,) in stream.rows], object), conditions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    add("--models", nargs="*", choices=MODELS, default=MODELS, help="what to run; the tables also show stored runs")
    add("--streams", nargs="+", choices=STREAMS, default=STREAMS)
    add("--names", action="store_true", help="declare the classes to labelsieve; such runs are stored as MODEL-names")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--results", type=Path, default=RESULTS / "text", help="where runs are stored")
    arguments = parser.parse_args()
    conditions = Conditions()
    for name, seed, model in itertools.product(arguments.streams, arguments.seeds, arguments.models):
        with threadpool_limits(1):
            stream = load_stream(arguments.data, name, seed)
            outcome = run_model(model, stream, conditions, arguments.results, arguments.names)
        title = f"{model}-names" if arguments.names and model in OURS else model
        save_outcome(arguments.results, conditions, title, name, seed, outcome)
        print(f"{name}, seed {seed}, {title}: error {outcome.error:.2%}, {outcome.labels} labels", file=sys.stderr)
    runs = load_runs(arguments.results, conditions, arguments.streams, arguments.seeds)
    families = {"bag of words": BAGS_OF_WORDS, "logistic regression": ON_EMBEDDINGS}
    print(error_table(runs, arguments.streams, families), end="\n\n")
    # labelsieve predicts nothing before its first label, where a peer guesses a class.
    later = averaged(runs, lambda run: 100 * sum(run.mistakes[1:]) / (run.events - BATCH))
    print(table("Error after the first batch, %", later, arguments.streams, ".2f"))


if __name__ == "__main__":
    main()
