"""The model's error on other tweets, at an equal number of a real crowd's answers, by how those are spent."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.harness.tables import markdown
from benchmarks.service.labellers.common import in_parallel, parser, play, read_rows, with_error
from labelsieve import Sieve

_HELD_OUT = 250
POLICIES = ("labelsieve", "One answer each", "Majority of three")


def measure(data: Path, answers: int, policy: str, seed: int) -> tuple[float, float]:
    """With the share of the answers that were second opinions. The other two policies do not name the labellers."""
    tweets, draw, crowd = read_rows(data, "weather_tweets"), random.Random(seed), defaultdict(list)
    draw.shuffle(tweets)
    for row in read_rows(data, "weather_tweets_answers"):
        crowd[row["item"]].append((row["labeller"], row["answer"]))
    for given in crowd.values():
        draw.shuffle(given)
    test, stream = tweets[:_HELD_OUT], [{"id": row["item"], "text": row["text"]} for row in tweets[_HELD_OUT:]]
    again = []

    def reply(item: str, answered_by: Sequence[str | None]) -> tuple[str | None, str]:
        again.append(bool(answered_by))
        if policy == "labelsieve":
            return next(each for each in crowd[item] if each[0] not in answered_by)
        return None, Counter(label for _, label in crowd[item][:cost]).most_common(1)[0][0]

    cost = 3 if policy == "Majority of three" else 1
    sieve = Sieve(budget=f"{100 * answers / cost / len(stream):f}%", advance=0, quiz_share=0, seed=seed)
    play(sieve, stream, reply)
    predictions = sieve.model().predict([{"text": row["text"]} for row in test])
    return fmean(each.prediction != row["label"] for each, row in zip(predictions, test, strict=True)), fmean(again)


def main() -> None:
    arguments = parser(__doc__, seeds=10)
    arguments.add_argument("--answers", nargs="+", type=int, default=[300, 600])
    arguments.add_argument("--policies", nargs="+", default=POLICIES)
    options, rows = arguments.parse_args(), []
    runs = in_parallel(measure, product([options.data], options.answers, options.policies, options.seeds))
    for count in options.answers:
        found = {each: [runs[options.data, count, each, seed] for seed in options.seeds] for each in options.policies}
        errors = (with_error([error for error, _ in each]) for each in found.values())
        rows.append([str(count), *errors, f"{fmean(share for _, share in found[options.policies[0]]):.0%}"])
    print(markdown(["Answers", *options.policies, "Second opinions"], rows))


if __name__ == "__main__":
    main()
