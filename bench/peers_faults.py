"""The rows of peers.py on planted faults: trainprof and TraceML watch the very same runs.

The jobs are those of accuracy.py without pipelines, which TraceML does not support. Each runs
clean, with the two faults that its seed draws, and under DDP with two that TraceML claims to name.
"""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Iterator
from pathlib import Path

import traceml_peer
from accuracy import FIRST_SEEDS, run_case, start_parent
from accuracy_cases import Fault, Job, draw_fault, draw_job
from accuracy_score import LEAST_COST, Run, judge, read_run

CLAIMED_RIGHT = "right rank and cause, faults that TraceML claims to name"
ANY_RIGHT = "right rank and cause, faults of any kind"
RANK_RIGHT = "right rank, whatever the cause"
ALARMS = "false alarms in clean runs"

Verdicts = dict[str, list[tuple[bool, bool]]]  # for each row: trainprof's and TraceML's in each run


def claimed_faults(job: Job) -> list[Fault]:
    """One rank of DDP is slow throughout, in its input or in forward."""
    if job.wrapper != "ddp":  # TraceML 0.5.0 does not know FSDP2, and applies DDP's rule to it
        return []
    draw = random.Random(f"claimed {job.seed}")
    lasting = {"kind": "rank", "first_step": 1, "last_step": job.steps}
    return [
        dataclasses.replace(
            draw_fault(job, number), ranks=[draw.randrange(job.ranks)], phase=phase, **lasting
        )
        for number, phase in ((3, "data"), (4, "forward"))
    ]


def jobs() -> Iterator[Job]:
    drawn = map(draw_job, itertools.count(FIRST_SEEDS["reporting"]))
    return (job for job in drawn if job.schedule is None)


def compare(job_count: int, folder: Path) -> Verdicts:
    verdicts: Verdicts = {row: [] for row in (CLAIMED_RIGHT, ANY_RIGHT, RANK_RIGHT, ALARMS)}
    with start_parent(traceml_peer.PACKAGE) as parent:

        def watch(job: Job, name: str, fault: Fault | None) -> tuple[Run, list[dict]]:
            run = folder / f"{job.seed}-{name}"
            with traceml_peer.aggregator(run.with_suffix(".traceml"), job.ranks) as aggregator:
                run_case(parent, run, job, fault, aggregator.environment)
            theirs = traceml_peer.issues(run.with_suffix(".traceml"), job.steps)
            return read_run(run.with_suffix(".json")), theirs

        for job in itertools.islice(jobs(), job_count):
            clean, theirs = watch(job, "clean", None)
            verdicts[ALARMS].append((bool(clean.findings), any(map(traceml_peer.is_alarm, theirs))))
            faults = [(ANY_RIGHT, draw_fault(job, number)) for number in (1, 2)]
            faults += [(CLAIMED_RIGHT, fault) for fault in claimed_faults(job)]
            for number, (row, fault) in enumerate(faults, start=1):
                run, theirs = watch(job, f"fault{number}", fault)
                outcome = judge(run, clean, clean)
                if outcome.cost < LEAST_COST:
                    continue
                is_named = any(traceml_peer.names_rank_and_cause(each, fault) for each in theirs)
                verdicts[row].append((outcome.is_right, is_named))
                if row == ANY_RIGHT and fault.kind == "rank":
                    ours = bool(run.findings) and run.findings[0]["ranks"] == fault.ranks
                    is_named = any(traceml_peer.names_rank(each, fault) for each in theirs)
                    verdicts[RANK_RIGHT].append((ours, is_named))
    return verdicts
