"""Measures the memory and CPU time of `trainprof report` on large synthetic runs.

    python bench/report_scale.py [--block-ms N] [--sample-rate HZ] [RANKSxSTEPS ...]

Each run has nodes of 8 ranks, one slow rank, one slow step, and a long job's stack samples. Fails
if a report misses the rank or its line, needs 1 GB, or costs over half as much again for each step
of a rank as that of the first size.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, LONG_JOB_SAMPLE_RATE, PROGRAM, cost

SIZES = ["256x2500", "256x10000", "1024x2500", "1024x10000"]
RANKS_PER_NODE = 8
MAX_BYTES = 10**9
SLOW_LINE = 88  # as in synthetic_samples.cpp


def generate(run: Path, ranks: int, steps: int, block_ms: int, sample_rate: int) -> None:
    options = {"nodes": ranks // RANKS_PER_NODE, "ranks": ranks, "steps": steps, "tp": 2, "pp": 4}
    options |= {"slow_rank": ranks // 3, "slow_step": steps // 2, "block_ms": block_ms}
    options |= {"sample_rate": sample_rate, "sample_flush_ms": 120_000}
    words = [f"{name}={value}" for name, value in options.items()]
    subprocess.run([BUILD / "tests" / "synthetic_run", run, *words], check=True)


def report(run: Path) -> tuple[Path, float, int]:
    """Its JSON file, CPU seconds and peak bytes of memory. It writes the page too."""
    output = run.with_suffix(".json")
    page = run.with_suffix(".html")
    with output.open("w") as file:
        return output, *cost(PROGRAM, "report", run, "--json", "--html", page, stdout=file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--block-ms", type=int, default=500, help="how often a rank is written")
    parser.add_argument("--sample-rate", type=int, default=LONG_JOB_SAMPLE_RATE, metavar="HZ")
    options = parser.parse_args()
    print("| ranks | steps | on disk | CPU | for a rank's step | peak memory | for a rank's step |")
    print("|---:" * 7 + "|")
    costs = []
    for size in options.sizes:
        ranks, steps = map(int, size.split("x"))
        with tempfile.TemporaryDirectory() as scratch:
            run = Path(scratch, "run")
            generate(run, ranks, steps, options.block_ms, options.sample_rate)
            stored = sum(file.stat().st_size for file in run.rglob("*.tpr"))
            output, seconds, peak = report(run)
            found = json.loads(output.read_text())["findings"]
        slow = [each for each in found if each["ranks"] == [ranks // 3]]
        assert slow, found
        lines = [each["line"] for each in slow[0]["hotspots"]]
        assert not options.sample_rate or lines[:1] == [SLOW_LINE], slow
        cells = ranks * steps
        costs.append((seconds / cells, peak / cells, peak))
        time = f"{seconds:.1f} s | {seconds / cells * 1e6:.2f} us"
        memory = f"{peak / 1e6:.0f} MB | {peak / cells:.0f} bytes"
        print(f"| {ranks:,} | {steps:,} | {stored / 1e6:.0f} MB | {time} | {memory} |", flush=True)
    limits = (1.5 * costs[0][0], 1.5 * costs[0][1], MAX_BYTES)
    return any(value > limit for each in costs for value, limit in zip(each, limits, strict=True))


if __name__ == "__main__":
    sys.exit(main())
