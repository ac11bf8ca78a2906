"""The consensus of three real answers for each tweet, beside crowd-kit's Dawid-Skene and cleanlab's CROWDLAB."""

import random
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from crowdkit.aggregation import DawidSkene, MajorityVote, OneCoinDawidSkene
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import cross_val_predict

from benchmarks.harness.tables import markdown
from benchmarks.service.labellers.common import in_parallel, parser, read_rows, with_error
from labelsieve import Sieve
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.options import EventOptions


def measure(data: Path, seed: int) -> dict[str, float]:
    tweets, draw = read_rows(data, "weather_tweets"), random.Random(seed)
    gold, events = {row["item"]: row["label"] for row in tweets}, [{"text": row["text"]} for row in tweets]
    everything = groupby(sorted(read_rows(data, "weather_tweets_answers"), key=itemgetter("item")), itemgetter("item"))
    answers = [answer for _, given in everything for answer in draw.sample(list(given), 3)]
    frame = pd.DataFrame(answers).rename(columns={"item": "task", "labeller": "worker", "answer": "label"})
    found = {
        "Majority": MajorityVote().fit_predict(frame).to_dict(),
        "Dawid-Skene": DawidSkene().fit_predict(frame).to_dict(),
        "One coin": OneCoinDawidSkene().fit_predict(frame).to_dict(),
    }
    found["CROWDLAB"] = crowdlab(frame, list(gold), events, found["Majority"])
    # The served model has no part in the consensus, so the quickest one will do.
    sieve = Sieve(budget="0%", advance=0, seed=seed, model={"strategy": "frozen"})
    by_item = dict(zip(gold, events, strict=True))
    for labeller, given in frame.sample(frac=1, random_state=seed).groupby("worker", sort=False):
        sieve.teach([by_item[item] | {"id": item} for item in given.task], given.label, labeller=labeller)
    found["labelsieve"] = {example["id"]: example["label"] for example in sieve.examples()}
    return {name: fmean(labels[item] == gold[item] for item in gold) for name, labels in found.items()}


def crowdlab(frame: pd.DataFrame, items: list[str], events: list[dict], majority: dict[str, str]) -> dict[str, str]:
    """Its model is a tuned logistic regression on the columns that labelsieve makes of the texts."""
    classes, x = sorted(set(frame.label)), infer_encoding(events, [], EventOptions()).encode(events)
    model = LogisticRegressionCV(Cs=np.geomspace(0.3, 30, 5), cv=3, scoring="neg_log_loss", max_iter=300)
    beliefs = cross_val_predict(model, x, [classes.index(majority[item]) for item in items], method="predict_proba")
    votes = frame.assign(label=frame.label.map(classes.index)).pivot(index="task", columns="worker", values="label")
    quality = get_label_quality_multiannotator(votes.loc[items].reset_index(drop=True), beliefs, verbose=False)
    return {item: classes[each] for item, each in zip(items, quality["label_quality"]["consensus_label"], strict=True)}


def main() -> None:
    options = parser(__doc__, seeds=5).parse_args()
    runs = list(in_parallel(measure, [(options.data, seed) for seed in options.seeds]).values())
    print(markdown(["", *runs[0]], [["Right, %", *(with_error([run[name] for run in runs]) for name in runs[0])]]))


if __name__ == "__main__":
    main()
