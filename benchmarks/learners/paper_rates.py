"""True pseudo-regret and labels of the paper's strategies against the stream's length, beside the theorem's rates."""

import argparse
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import Stream
from benchmarks.harness.plots import save_figure
from benchmarks.harness.protocol import BATCH, Conditions
from benchmarks.harness.replays import replay_decisions
from benchmarks.harness.store import RESULTS
from benchmarks.harness.tables import markdown
from labelsieve.learners.interface import Columns, Floats, Labelled
from labelsieve.learners.options import PaperOptions
from labelsieve.learners.paper.literal import LiteralSampler

NOISE_EXPONENTS = (0.5, 1.0, 2.0)
STEERED = ("paper-frozen", "paper-gd", "paper-select")
LITERAL = {
    "literal paper-frozen": ("paper-frozen", 1.0),
    "literal paper-frozen, noise_scale 0.1": ("paper-frozen", 0.1),
    "literal paper-gd, noise_scale 0.1": ("paper-gd", 0.1),
    "literal paper-select, noise_scale 0.1": ("paper-select", 0.1),
}
COMPLEXITY = 1.5
"""Above sqrt(h' H^-1 h) for these streams, as a test confirms."""
GRADIENT_STEPS, WIDTH = 1000, 64
BATCH_GROWTH = 1.1
SLOPE_SPAN = 4
"""Slopes are fitted between a run's end and this fraction of it."""
ONE_NUMBER = Columns(np.array(["number"]), np.zeros(1, dtype=np.int64), np.zeros(1), np.ones(1))


class Curves(NamedTuple):
    """Running totals at the end of each batch."""

    events: Floats
    regret: Floats
    labels: Floats


def low_noise_stream(events: int, exponent: float, seed: int) -> tuple[Labelled, Floats]:
    """Events x = 2h - 1 with their h = P(class 1 | x), such that P(|h - 1/2| < e) = e^exponent for e up to 1/2."""
    random = np.random.default_rng(seed)
    h = 0.5 + random.choice([-1, 1], events) * np.minimum(random.random(events) ** (1 / exponent), 0.5)
    x = (2 * h - 1).astype(np.float32)[:, None]
    return Labelled(np.arange(events), x, (random.random(events) < h).astype(np.int64)), h


def run_steered(strategy: str, exponent: float, seed: int, events: int, percent: float) -> Curves:
    """Through `replay`, with default settings. The first batch gets no predictions, and is left out of the
    regret: its large constant would flatten the slope.
    """
    labelled, h = low_noise_stream(events, exponent, seed)
    labels = labelled.y.astype(str).tolist()
    stream = Stream("low-noise", seed, ["x"], labelled.x.astype(str).tolist(), labels, labels)
    lines, _ = replay_decisions(stream, Conditions(percent), ["--strategy", strategy], in_process=True)
    worse = np.array([line["prediction"] != str(int(best)) for line, best in zip(lines, h > 0.5, strict=True)])
    worse[:BATCH] = False
    asked = [line["request"] is not None for line in lines]
    # Evenly spaced in log T, like the literal runs' batches, so that the slopes are fitted alike.
    ends = np.unique(np.geomspace(2 * BATCH, events, round(math.log(events / BATCH, BATCH_GROWTH))).round().astype(int))
    return Curves(ends.astype(np.float64), np.cumsum(np.abs(2 * h - 1) * worse)[ends - 1], np.cumsum(asked)[ends - 1])


def run_literal(variant: str, exponent: float, seed: int, events: int, most_labels: int) -> Curves:
    """Grant every request. Stop once a base learner holds `most_labels`, since the cost grows with their square."""
    strategy, noise_scale = LITERAL[variant]
    options = PaperOptions(
        width=WIDTH,
        complexity=COMPLEXITY,
        noise_scale=noise_scale,
        horizon=events,
        noise_exponent=exponent,
        steps=GRADIENT_STEPS,
    )
    stream, h = low_noise_stream(events, exponent, seed)
    sampler, no_rows = LiteralSampler(strategy, options, capacity=events, seed=seed), stream.x[:0]
    sampler.restart(ONE_NUMBER, no_rows, Labelled(*(part[:0] for part in stream[:3])))
    totals, start, regret, labels = [], 0, 0.0, 0
    while start < events:
        batch = np.arange(start, min(events, int(BATCH_GROWTH * start) + 2))
        x, predictor = stream.x[batch], sampler.predictor()
        predicted = predictor.score(x).probabilities.argmax(axis=1) if predictor else 0
        regret += np.abs(2 * h[batch] - 1) @ (predicted != (h[batch] > 0.5))
        asked = batch[sampler.rank(x, no_rows, limit=len(batch)).rows]
        start, labels = start + len(batch), labels + len(asked)
        totals.append((start, regret, labels))
        if predictor and max(map(len, predictor.posteriors)) >= most_labels:
            break
        sampler.decided(x, np.where(np.isin(batch, asked), batch, -1))
        sampler.learn(Labelled(*(part[asked] for part in stream[:3])))
    return Curves(*np.transpose(totals))


def mean_curves(runs: list[Curves]) -> Curves:
    shortest = min(len(curves.events) for curves in runs)
    return Curves(*np.mean([np.array(curves)[:, :shortest] for curves in runs], axis=0))


def theorem_slopes(exponent: float) -> dict[str, float]:
    """The powers of T in the bounds, leaving out the growth of log det(I + H)."""
    return {"regret": 1 / (exponent + 2), "labels": 2 / (exponent + 2)}


def final_slope(events: Floats, totals: Floats) -> float:
    late = events >= events[-1] / SLOPE_SPAN
    return float(np.polyfit(np.log(events[late]), np.log(totals[late].clip(min=1e-9)), deg=1)[0])


def rates_table(results: dict[tuple[float, str], Curves]) -> str:
    rows = []
    for (exponent, variant), curves in results.items():
        row = [f"{exponent:g}", variant, f"{curves.events[-1]:,.0f}"]
        for measure, slope in theorem_slopes(exponent).items():
            totals = getattr(curves, measure)
            row += [f"{totals[-1]:,.0f}", f"{final_slope(curves.events, totals):.2f} ({slope:.2f})"]
        rows.append(row)
    return markdown(["alpha", "strategy", "T", "regret", "slope (theorem)", "labels", "slope (theorem)"], rows)


def plot_rates(results: dict[tuple[float, str], Curves], path: Path) -> None:
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    panels = figure.subplots(2, len(NOISE_EXPONENTS), sharex=True, sharey="row")
    for column, exponent in zip(panels.T, NOISE_EXPONENTS, strict=True):
        for axes, (measure, slope) in zip(column, theorem_slopes(exponent).items(), strict=True):
            shown = {variant: curves for (alpha, variant), curves in results.items() if alpha == exponent}
            for variant, curves in shown.items():
                late, style = curves.events >= BATCH, ":" if variant in LITERAL else "-"
                axes.loglog(curves.events[late], getattr(curves, measure)[late], style, label=variant)
            # The theorem has no constant, so its line is pinned to the end of one curve.
            pinned = shown.get("literal paper-frozen, noise_scale 0.1") or next(iter(shown.values()))
            events = np.array([pinned.events[-1] / 100, pinned.events[-1]])
            line = getattr(pinned, measure)[-1] * (events / events[-1]) ** slope
            axes.loglog(events, line, "k--", lw=1, label="the theorem's power of T")
            axes.set(title=f"alpha = {exponent:g}: theorem's slope {slope:.2f}", xlabel="events, T", ylabel=measure)
            axes.label_outer()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--variants", nargs="+", choices=[*STEERED, *LITERAL], default=[*STEERED, *LITERAL])
    parser.add_argument("--budget", type=float, default=3, metavar="PERCENT", help="for the steered strategies")
    parser.add_argument("--most-labels", type=int, default=2000, help="a literal run ends when a learner holds so many")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--plot", type=Path, default=RESULTS / "paper-rates.png", metavar="OUT.png")
    arguments = parser.parse_args()

    def run(variant: str, exponent: float, seed: int) -> Curves:
        if variant in LITERAL:
            return run_literal(variant, exponent, seed, arguments.events, arguments.most_labels)
        return run_steered(variant, exponent, seed, arguments.events, arguments.budget)

    with threadpool_limits(1):
        results = {
            (exponent, variant): mean_curves([run(variant, exponent, seed) for seed in arguments.seeds])
            for exponent, variant in itertools.product(NOISE_EXPONENTS, arguments.variants)
        }
    print(rates_table(results))
    plot_rates(results, arguments.plot)


if __name__ == "__main__":
    main()
