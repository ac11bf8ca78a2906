"""People at 3% with a language model's recorded answers at 30%, against either alone and against people at 9%."""

import random
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.harness.tables import markdown
from benchmarks.service.labellers.common import in_parallel, parser, read_rows, with_error
from labelsieve import Settings
from labelsieve.service.replay.run import Replay

COLUMNS = {"banking77_llm": "llm_gpt4", "misinfo_llm": "llm_gpt4o"}
PLANS = {"Both": ("3%", "30%"), "People": ("3%", None), "The machine": ("0%", "30%"), "People at 9%": ("9%", None)}


def measure(data: Path, name: str, plan: str, seed: int, text_model: str | None) -> dict[str, float]:
    rows, (people, machine) = read_rows(data, name), PLANS[plan]
    random.Random(seed).shuffle(rows)
    events = [{"text": row["text"], "label": row["label"], "machine": row[COLUMNS[name]] or None} for row in rows]
    settings = Settings(budget=people, machine={"budget": machine}, seed=seed, events={"text_model": text_model})
    served, replay = [], Replay(settings, machine_column="machine")
    summary = replay.run([events], lambda _, scored: served.extend(zip(*scored[:2], strict=True)))
    late = [(said == row["label"], sure) for (said, sure), row in zip(served, rows, strict=True)][-len(rows) // 4 :]
    figures, answered = summary.learner.figures, [row for row in rows if row[COLUMNS[name]]]
    risk, accuracy = figures.served, figures.machine_accuracy
    right = fmean(row[COLUMNS[name]] == row["label"] for row in answered)
    return {
        "error": summary.error,
        "late": 1 - fmean(hit for hit, _ in late),
        "overconfidence": fmean((sure or 0) - hit for hit, sure in late),
        "held": risk.low <= summary.error <= risk.high,
        "width": risk.high - risk.low,
        "accuracy held": bool(accuracy and accuracy.low <= right <= accuracy.high),
    }


def main() -> None:
    arguments = parser(__doc__, seeds=10)
    arguments.add_argument("--streams", nargs="+", default=list(COLUMNS))
    arguments.add_argument("--plans", nargs="+", default=list(PLANS))
    arguments.add_argument("--text-model")
    options, rows = arguments.parse_args(), []
    jobs = product([options.data], options.streams, options.plans, options.seeds, [options.text_model])
    runs = in_parallel(measure, jobs)
    for name, plan in product(options.streams, options.plans):
        found = [runs[options.data, name, plan, seed, options.text_model] for seed in options.seeds]
        rows.append([name, plan, *(with_error([run[key] for run in found]) for key in found[0])])
    header = ["Error, %", "Last quarter", "Overconfidence", "Interval held", "Its width", "Machine's accuracy held"]
    print(markdown(["", "", *header], rows))


if __name__ == "__main__":
    main()
