"""What one labeller in five who answers at random costs, against a team that gives only the good answers."""

import random
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.harness.datasets import load_stream
from benchmarks.harness.tables import markdown
from benchmarks.harness.watched import events_of
from benchmarks.service.labellers.common import in_parallel, parser, play
from labelsieve import Sieve

_EVENTS, _GOOD_PERCENT = 10_000, 4
_GOOD = ["good-1", "good-2", "good-3", "good-4"]
_MIXED, _FALLIBLE = [*_GOOD, "careless"], [f"fallible-{number}" for number in range(4)]
TEAMS = {"Four good": _GOOD, "And one at random": _MIXED, "The same, unnamed": _MIXED, "Four 80% right": _FALLIBLE}


def measure(data: Path, name: str, team: str, seed: int) -> dict[str, float]:
    events, draw, people = events_of(load_stream(data, name, seed, _EVENTS)), random.Random(seed), TEAMS[team]
    truth = [event.pop("label") for event in events]
    classes, named = sorted(set(truth)), team != "The same, unnamed"

    def accuracy(labeller: str) -> float:
        return 1 / len(classes) if labeller == "careless" else 0.8 if labeller in _FALLIBLE else 1.0

    def reply(identifier: str, answered_by: Sequence[str | None]) -> tuple[str | None, str]:
        labeller = draw.choice([each for each in people if each not in answered_by])
        label = truth[int(identifier)]
        if draw.random() > accuracy(labeller):
            label = draw.choice([each for each in classes if each != label])
        return labeller if named else None, label

    sieve = Sieve(budget=f"{_GOOD_PERCENT * len(people) / 4}%", advance=5 * len(people), seed=seed)
    served = list(zip(play(sieve, events, reply), truth, strict=True))
    late, labellers = served[len(served) // 2 :], sieve.status().labellers
    right = {each.name: accuracy(each.name) for each in labellers if each.accuracy}
    return {
        "error": fmean(each.prediction != label for each, label in served),
        "overconfidence": fmean(each.confidence - (each.prediction == label) for each, label in late),
        "found": {each.name for each in labellers if each.suspect} == {"careless"} & set(people),
        "held": fmean(
            [each.accuracy.low <= right[each.name] <= each.accuracy.high for each in labellers if right] or [0]
        ),
    }


def main() -> None:
    arguments = parser(__doc__, seeds=3)
    arguments.add_argument("--streams", nargs="+", default=["adult", "magic", "pendigits", "spambase", "sms_spam"])
    arguments.add_argument("--teams", nargs="+", default=list(TEAMS))
    options = arguments.parse_args()
    runs = in_parallel(measure, product([options.data], options.streams, options.teams, options.seeds))

    def mean(key: str, team: str, streams: Sequence[str]) -> str:
        jobs = product([options.data], streams, [team], options.seeds)
        return f"{100 * fmean(runs[job][key] for job in jobs):.1f}"

    others = {"error": "Mean", "overconfidence": "Overconfidence", "found": "Alerts right", "held": "Intervals held"}
    rows = [
        [team, *(mean("error", team, [each]) for each in options.streams)]
        + [mean(key, team, options.streams) for key in others]
        for team in options.teams
    ]
    print(markdown(["Error, %", *options.streams, *others.values()], rows))


if __name__ == "__main__":
    main()
