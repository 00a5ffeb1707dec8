"""The jobs and faults of accuracy.py, each drawn from a seed."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

PHASES = ("data", "forward", "backward", "optimizer", "gc")
STEPS = 32


@dataclass(frozen=True)
class Job:
    seed: int
    wrapper: str  # "ddp" or "fsdp2", over the replicas of each stage
    schedule: str | None  # of a pipeline: "1f1b" or "gpipe"
    stages: int
    replicas: int
    micro_batches: int
    seconds: dict[str, float]  # that a rank spends in each phase of a step
    jitter: float  # of each of those times, from one use to the next
    steps: int = STEPS

    @property
    def ranks(self) -> int:
        return self.stages * self.replicas

    @property
    def method(self) -> str:
        return "pipeline" if self.schedule else self.wrapper


@dataclass(frozen=True)
class Fault:
    kind: str  # "rank", "stage", or "moving" for another of `ranks` in each step
    ranks: list[int]
    phase: str  # or "layers": both passes of a stage, in proportion
    seconds: float  # a step
    first_step: int
    last_step: int
    gc_phase: str  # which a collection interrupts


def draw_job(seed: int) -> Job:
    draw = random.Random(f"job {seed}")
    method = ("ddp", "fsdp2", "pipeline")[seed % 3]
    forward = draw.uniform(0.018, 0.028)
    seconds = {
        "data": draw.uniform(0.001, 0.003),
        "forward": forward,
        "backward": forward * draw.uniform(1.6, 2.2),
        "optimizer": draw.uniform(0.003, 0.008),
    }
    jitter = draw.uniform(0.01, 0.05)
    if method != "pipeline":
        replicas, micro_batches = draw.choice((2, 3, 4, 4)), draw.choice((1, 1, 2))
        return Job(seed, method, None, 1, replicas, micro_batches, seconds, jitter)
    wrapper, schedule = draw.choice(("ddp", "fsdp2")), draw.choice(("1f1b", "gpipe"))
    stages, replicas = draw.choice(((2, 2), (2, 2), (3, 2)))
    return Job(seed, wrapper, schedule, stages, replicas, 4, seconds, jitter)


def draw_fault(job: Job, number: int) -> Fault:
    draw = random.Random(f"fault {job.seed} {number}")
    kind = draw.choices(("rank", "moving", "stage"), (6, 1.5, 5 if job.schedule else 0))[0]
    seconds = sum(job.seconds.values()) * draw.uniform(0.15, 0.9)
    phase, gc_phase = draw.choice(PHASES), draw.choice(("data", "forward", "backward"))
    first, last = 1, job.steps
    if kind == "stage":
        stage = draw.randrange(job.stages)
        ranks = list(range(stage * job.replicas, (stage + 1) * job.replicas))
        phase = draw.choice(("forward", "backward", "layers", "layers"))
    elif kind == "moving":
        ranks = list(range(job.ranks))
    else:
        ranks = [draw.randrange(job.ranks)]
        if draw.random() < 0.5:
            first = draw.randint(4, job.steps * 5 // 8)
            last = draw.choice((last, draw.randint(first + job.steps * 5 // 16, last)))
    return Fault(kind, ranks, phase, seconds, first, last, gc_phase)


def evened_out(job: Job, fault: Fault) -> Fault:
    """The cure for a stage's extra layers is to share them among the stages, not to drop them."""
    return replace(fault, ranks=list(range(job.ranks)), seconds=fault.seconds / job.stages)
