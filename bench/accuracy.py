"""Measures how often the findings are right. Run it with PyTorch's Python, on an idle machine.

Each seed draws a job, on gloo or the simulated GPU, and up to two faults. The job runs once under
`trainprof run`, and again to measure what removing each fault saves. See docs/performance.md.
Tune the diagnosis on seeds from 0, and report it on seeds from 20000.
"""

from __future__ import annotations

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from accuracy_cases import Case, draw_case
from accuracy_record import Recorder
from accuracy_score import score
from measure import PROGRAM

REPORTING_SEED = 20_000
MOST_SEEDS = 1000  # that are tried for each case


def record(cases: list[Case], folder: Path, is_sized: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with Recorder(folder) as recorder:
        for number, case in enumerate(cases, start=1):
            if not recorder.truth_file(case).exists():
                seconds = recorder.record(case, is_sized=is_sized)
                labels = " ".join(sorted(case.labels))
                print(
                    f"{number}/{len(cases)}: seed {case.seed}, {seconds:.1f} s, {labels}",
                    file=sys.stderr,
                )


def is_wanted(case: Case, only: set[str], drawn_from: float | None) -> bool:
    if drawn_from is None:
        return only <= case.labels
    large = (fault for fault in case.faults if case.drawn_share(fault) >= drawn_from)
    return any(only <= case.labels_with(fault) for fault in large)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300, help="a third of them are clean")
    parser.add_argument("--first-seed", type=int, default=REPORTING_SEED)
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="LABEL",
        help="cases with all of these, such as gloo, gpu, fsdp2, clean, pair, data, gil or line",
    )
    parser.add_argument(
        "--drawn-from",
        type=float,
        metavar="SHARE",
        help="cases with a fault that was drawn to cost this much, without the run that sizes it",
    )
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--keep", type=Path, metavar="FOLDER", help="add the runs that it lacks")
    kept.add_argument("--score", type=Path, metavar="FOLDER", help="only score kept runs again")
    parser.add_argument(
        "--program", type=Path, default=PROGRAM, help="the trainprof that is scored"
    )
    parser.add_argument("--verbose", action="store_true", help="list every fault")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.score or args.keep or Path(scratch)).resolve()
        if not args.score:
            seeds = range(args.first_seed, args.first_seed + MOST_SEEDS * args.cases)
            drawn = map(draw_case, seeds)
            wanted = (case for case in drawn if is_wanted(case, {*args.only}, args.drawn_from))
            record(list(itertools.islice(wanted, args.cases)), folder, args.drawn_from is None)
        return 0 if score(folder, args.program, {*args.only}, args.verbose) else 1


if __name__ == "__main__":
    sys.exit(main())
