"""CPU seconds of `select`, from file to file, beside margin sampling."""

import argparse
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.harness.tables import markdown
from benchmarks.harness.workloads import WORKLOADS
from benchmarks.service.commands.select_peer import MODELS
from benchmarks.service.commands.speed import run, write_rows

LABELS, PICKS = 300, 100
NAMED_NUMBERS = [name for name, workload in WORKLOADS.items() if not workload.embedding]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=NAMED_NUMBERS, default=NAMED_NUMBERS)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 1_000_000])
    options, table = parser.parse_args(), []
    for name, rows in product(options.workloads, options.rows):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            labels, pool = (write_rows(folder, WORKLOADS[name], *each) for each in ((LABELS, 1), (rows, 2)))
            runs = [run("labelsieve", "select", pool, "--labels", labels, "-n", PICKS, "-o", folder / "ours.csv")]
            runs += [
                run("benchmarks.service.commands.select_peer", peer, pool, labels, PICKS, folder / "peer.csv")
                for peer in MODELS
            ]
        table.append(
            [name, f"{rows:,}", *(f"{each.cpu_seconds:.1f} s, {each.peak_megabytes:,.0f} MB" for each in runs)]
        )
    print(markdown(["Workload", "Rows", "labelsieve", *MODELS], table))


if __name__ == "__main__":
    main()
