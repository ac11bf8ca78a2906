"""Markdown tables of stored runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, geometric_mean

from benchmarks.harness.datasets import TABULAR
from benchmarks.harness.protocol import BATCH, Outcome
from benchmarks.harness.store import Runs

Figures = dict[str, dict[str, float]]
"""By model and then by stream."""


def averaged(runs: Runs, measure: Callable[[Outcome], float]) -> Figures:
    """The mean over seeds."""
    return {
        model: {stream: fmean(map(measure, outcomes)) for stream, outcomes in by_stream.items()}
        for model, by_stream in runs.items()
    }


def best_per_stream(errors: Figures, models: Iterable[str]) -> dict[str, float]:
    best: dict[str, float] = {}
    for model in models:
        for stream, error in errors.get(model, {}).items():
            best[stream] = min(error, best.get(stream, error))
    return best


def error_table(
    runs: Runs, streams: Sequence[str], families: Mapping[str, Iterable[str]], skipped_batches: int = 0
) -> str:
    """A row per model, and per family for its best member on each stream. `mean` is over the tabular streams."""
    errors = averaged(runs, lambda outcome: 100 * outcome.error_after(skipped_batches))
    errors |= {f"best {name}": best for name, models in families.items() if (best := best_per_stream(errors, models))}
    for by_stream in errors.values():
        if by_stream.keys() >= set(TABULAR):
            by_stream["mean"] = geometric_mean(by_stream[stream] for stream in TABULAR)
    title = f"Error after event {skipped_batches * BATCH:,}, %" if skipped_batches else "Error, %"
    return table(title, errors, [*streams, "mean"], ".2f")


def table(title: str, figures: Figures, columns: Sequence[str], number_format: str) -> str:
    columns = [column for column in columns if any(column in row for row in figures.values())]
    rows = [
        [name, *(format(row[column], number_format) if column in row else "" for column in columns)]
        for name, row in figures.items()
    ]
    return markdown([title, *columns], rows)


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines)
