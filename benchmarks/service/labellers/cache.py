"""OCaTS's protocol: after three gold labels for each class, answer banking77's test rows with few calls to GPT-4.

A row counts as right by GPT-4's answer if that was asked for, and otherwise by the prediction.
"""

import random
from collections import defaultdict
from itertools import batched, product
from pathlib import Path
from statistics import fmean

from benchmarks.harness.protocol import BATCH
from benchmarks.harness.tables import markdown
from benchmarks.service.labellers.common import in_parallel, parser, read_rows, with_error
from labelsieve import Sieve

_GOLD_PER_CLASS = 3


def measure(data: Path, calls: int, text_model: str, seed: int) -> tuple[float, int]:
    rows, by_class = read_rows(data, "banking77_llm"), defaultdict(list)
    random.Random(seed).shuffle(rows)
    test = [row for row in rows if row["split"] == "test"]
    for row in rows:
        if row["split"] != "test":
            by_class[row["label"]].append(row)
    gold = [row for each in by_class.values() for row in each[:_GOLD_PER_CLASS]]
    tables = {"events": {"text_model": text_model}, "labels": {"classes": sorted(by_class)}}
    machine = {"budget": f"{100 * calls / len(test):f}%"}
    sieve = Sieve(budget="0%", advance=0, quiz_share=0, machine=machine, seed=seed, **tables)
    sieve.teach([{"text": row["text"]} for row in gold], [row["label"] for row in gold])
    said, asked = {}, {}
    for batch in batched(test, BATCH, strict=False):
        said |= {each.id: each.prediction for each in sieve.process([{"text": row["text"]} for row in batch])}
        while answers := {each.id: test[int(each.id)]["llm_gpt4"] for each in sieve.take_requests("machine")}:
            sieve.learn({key: label if label in by_class else None for key, label in answers.items()}, source="machine")
            asked |= answers
    return fmean(label == test[int(key)]["label"] for key, label in (said | asked).items()), len(asked)


def main() -> None:
    arguments = parser(__doc__, seeds=4)
    arguments.add_argument("--calls", nargs="+", type=int, default=[700])
    arguments.add_argument("--text-models", nargs="+", default=["sentence-transformers/all-mpnet-base-v2"])
    options, rows = arguments.parse_args(), []
    runs = in_parallel(measure, product([options.data], options.calls, options.text_models, options.seeds))
    for calls, model in product(options.calls, options.text_models):
        right, made = zip(*(runs[options.data, calls, model, seed] for seed in options.seeds), strict=True)
        rows.append([model, str(max(made)), with_error(right)])
    print(markdown(["Text model", "Calls, at most", "Right, %"], rows))


if __name__ == "__main__":
    main()
