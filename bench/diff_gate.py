"""Measures how often `diff --fail-slower 5` trips on real runs. Run it with PyTorch's Python.

One of accuracy.py's DDP jobs runs again and again, each time with other noise, in turns as it is
and with 20% more work. Every pair of runs is then compared.
"""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from accuracy_cases import Case, Job
from accuracy_record import Recorder
from measure import PROGRAM

JOB = Job(
    "gloo", "ddp", ranks=2, stages=1, micro_batches=1, steps=60, step_seconds=0.03, noise=0.02
)


def share_tripped(label: str, pairs: Iterable[tuple[Path, Path]]) -> float:
    diffs = []
    for pair in pairs:
        command = [PROGRAM, "diff", *pair, "--json", "--fail-slower", "5"]
        diffs.append(json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout))
    tripped = sum(diff["over_limit"] for diff in diffs)
    changes = [diff["change"]["share"] for diff in diffs]
    print(
        f"{label}: {tripped} of {len(diffs)} pairs trip the gate, and "
        f"{sum(diff['verdict'] == 'slower' for diff in diffs)} are called slower; "
        f"{sum(bool(diff['lines']) for diff in diffs)} have changed lines; changes from "
        f"{min(changes):+.1%} to {max(changes):+.1%}, median {statistics.median(changes):+.1%}"
    )
    return tripped / len(diffs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="of each of the two jobs")
    count = parser.parse_args().runs
    runs: dict[float, list[Path]] = {1: [], 1.2: []}
    with tempfile.TemporaryDirectory() as scratch:
        with Recorder(Path(scratch)) as recorder:
            for seed, factor in enumerate([*runs] * count):
                job = dataclasses.replace(JOB, step_seconds=factor * JOB.step_seconds)
                recorder.record(case := Case(seed, job, []), is_sized=False)
                runs[factor].append(recorder.truth_file(case).with_suffix(""))
        noise = share_tripped("the same job", itertools.permutations(runs[1], 2))
        real = share_tripped("20% more work", itertools.product(*runs.values()))
    return 0 if noise <= 0.025 and real >= 0.95 else 1


if __name__ == "__main__":
    sys.exit(main())
