"""Measures how often the findings are right, on real gloo jobs. Run it with PyTorch's Python.

Each seed draws a job, which runs once clean, and with faults drawn from the same seed. Every
run is a `trainprof run` of its own. What a fault costs is measured against the clean run, by the
job's own clock. The rules are tuned on seeds from 0, and reported on seeds from 1000.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accuracy_cases import Fault, Job, draw_fault, draw_job, evened_out
from accuracy_score import score
from measure import PIPES, PROGRAM, ask

FIRST_SEEDS = {"tuning": 0, "reporting": 1000}
HOLD_OPEN = "import json, os, sys; print(json.dumps({**os.environ}), flush=True); sys.stdin.read()"


@contextlib.contextmanager
def session(run: Path) -> Iterator[dict[str, str]]:
    """A live `trainprof run`, and the environment in which a process is recorded by it."""
    command = [PROGRAM, "run", "-o", run, "--force-overwrite", "--"]
    command += [sys.executable, "-I", "-S", "-c", HOLD_OPEN]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **PIPES) as process:
        if environment := process.stdout.readline():
            yield json.loads(environment)
        errors = process.communicate()[1]
    if process.returncode != 0:
        raise SystemExit(errors)


def run_case(
    parent: subprocess.Popen[str],
    run: Path,
    job: Job,
    fault: Fault | None,
    variables: dict[str, str] | None = None,
) -> None:
    """`variables` are added to the environment of the ranks."""
    case = {"job": dataclasses.asdict(job), "fault": fault and dataclasses.asdict(fault)}
    with session(run) as environment:
        environment |= variables or {}
        seconds = json.loads(ask(parent, json.dumps({**case, "environment": environment})))
    if seconds is None:
        raise SystemExit(f"the job of {run} failed")
    run.with_suffix(".json").write_text(json.dumps({**case, "seconds": seconds}))


def start_parent(*modules: str) -> subprocess.Popen[str]:
    """The process that forks the ranks. It takes only the probe and the hooks from a session.

    It imports `modules` for them.
    """
    with tempfile.TemporaryDirectory() as scratch, session(Path(scratch) / "run") as environment:
        command = [sys.executable, Path(__file__).with_name("accuracy_job.py"), *modules]
    return subprocess.Popen(command, env={**environment, "OMP_NUM_THREADS": "1"}, **PIPES)


def run_seeds(seeds: range, faults: int, folder: Path) -> None:
    with start_parent() as parent:
        for job in map(draw_job, seeds):
            for number in range(1, faults + 1):
                if number == faults // 2 + 1:  # in the middle, since a machine's speed drifts
                    run_case(parent, folder / f"{job.seed:04}-clean", job, None)
                fault = draw_fault(job, number)
                run_case(parent, folder / f"{job.seed:04}-fault{number}", job, fault)
                if fault.phase == "layers":
                    run = folder / f"{job.seed:04}-fault{number}-even"
                    run_case(parent, run, job, evened_out(job, fault))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", choices=FIRST_SEEDS, default="reporting")
    parser.add_argument("--skip", type=int, default=0, help="seeds to pass over")
    parser.add_argument("--jobs", type=int, default=50, help="each has one clean run")
    parser.add_argument("--faults", type=int, default=2, help="faulty runs of each job")
    parser.add_argument("--lanes", type=int, default=1, help="jobs at once; each needs 2 cores")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the runs here")
    parser.add_argument("--score", type=Path, metavar="FOLDER", help="only score kept runs again")
    parser.add_argument("--verbose", action="store_true", help="list every fault")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.score or args.keep or Path(scratch)
        if not args.score:
            folder.mkdir(parents=True, exist_ok=True)
            first = FIRST_SEEDS[args.seeds] + args.skip
            seeds = range(first, first + args.jobs)
            with ThreadPoolExecutor(args.lanes) as pool:
                shares = (seeds[lane :: args.lanes] for lane in range(args.lanes))
                list(pool.map(lambda share: run_seeds(share, args.faults, folder), shares))
        return 0 if score(folder, args.verbose) else 1


if __name__ == "__main__":
    sys.exit(main())
