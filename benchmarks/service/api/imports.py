"""What many labels cost through `Sieve`: importing them, and correcting some afterwards."""

import argparse
import resource
import time

from threadpoolctl import threadpool_limits

from benchmarks.harness.workloads import WORKLOADS
from labelsieve import Sieve

HELD_OUT = 4000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="30x2")
    parser.add_argument("--labels", type=int, default=100_000)
    parser.add_argument("--corrections", nargs="*", type=int, default=[1, 500])
    arguments = parser.parse_args()
    workload, sieve = WORKLOADS[arguments.workload], Sieve()
    events, test = workload.events(arguments.labels, seed=0), workload.events(HELD_OUT, seed=1)
    labels = workload.labels(events)
    with threadpool_limits(1):
        started = time.process_time()
        sieve.teach(events, labels)
        seconds, megabytes = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        predictions = (each.prediction for each in sieve.model().predict(test))
        error = sum(said != truth for said, truth in zip(predictions, workload.labels(test), strict=True)) / HELD_OUT
        print(f"{len(labels):,} labels: {seconds:.1f} CPU s, {megabytes:.0f} MB at the peak, {error:.2%} error")
        for count in arguments.corrections:
            rows, labels = (
                {f"taught-{len(labels) - 1 - row}": labels[-1 - row] for row in range(count)},
                labels[:-count],
            )
            others = {name: next(each for each in workload.classes if each != label) for name, label in rows.items()}
            started = time.process_time()
            sieve.learn(others)
            print(f"{count:,} corrections: {time.process_time() - started:.2f} CPU s")


if __name__ == "__main__":
    main()
