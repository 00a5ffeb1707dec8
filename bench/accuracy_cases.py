"""The cases of accuracy.py: a job and up to two faults, all drawn from one seed."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, replace
from pathlib import Path

PHASES = ("data", "forward", "backward", "optimizer", "other")
LEAST_SHARE, MOST_SHARE = 0.04, 0.45  # that a fault is meant to cost; what it does cost is measured
# The frameworks, their numbers of ranks, and the step time that two cores need for each rank and
# micro-batch to keep the GPUs busy. ZeRO waits for the GPU in its update, and needs a core a rank.
ON_GPU = {
    "ddp": (["ddp"], (3, 4, 4, 6, 8), 0.006),
    "fsdp2": (["fsdp2"], (2, 3, 4), 0.015),
    "megatron": (["megatron"], (4,), 0.012),
    "zero": (["zero1", "zero2", "zero3"], (2,), 0.035),
    "pipeline": (["1f1b", "gpipe"], (4,), 0.005),
}


@dataclass(frozen=True)
class Job:
    device: str  # "gloo", or "gpu" for the simulated one
    framework: str  # "ddp", "fsdp2", "megatron", "zero1" to "zero3", "1f1b" or "gpipe"
    ranks: int
    stages: int
    micro_batches: int
    steps: int
    step_seconds: float  # that the model is sized for
    noise: float  # the mean of the heavy-tailed share by which a phase is longer


@dataclass(frozen=True)
class Fault:
    # Who has it: "some" ranks, "all" at once, or a pipeline's "stage".
    scope: str
    shape: str
    # A phase or "any" phase; "gc", "checkpoint" or "eval"; "kernels" for a slow GPU; "layers" for
    # both passes; or "worker_startup" or "extra_gradient_sync", which are in the job's set-up.
    place: str
    delays: list[list[float]]  # in seconds, for each step and rank
    # How the host spends them in a phase: "computing", "sleeping", "blocked", in a loader "worker",
    # or in a thread that holds the "gil". Empty for its device's usual way.
    manner: str = ""

    @property
    def ranks(self) -> list[int]:
        return [rank for rank, own in enumerate(zip(*self.delays, strict=True)) if any(own)]

    @property
    def steps(self) -> list[int]:
        return [step for step, delays in enumerate(self.delays, start=1) if any(delays)]


@dataclass(frozen=True)
class Case:
    seed: int
    job: Job
    faults: list[Fault]

    @staticmethod
    def from_json(stored: dict) -> Case:
        faults = [Fault(**fault) for fault in stored["faults"]]
        return Case(stored["seed"], Job(**stored["job"]), faults)

    @property
    def labels(self) -> set[str]:
        return self.labels_with(*self.faults)

    def labels_with(self, *faults: Fault) -> set[str]:
        words = {self.job.device, self.job.framework, ("clean", "single", "pair")[len(self.faults)]}
        for fault in faults:
            words |= {fault.scope, fault.shape, fault.place}
            if manner := manner_of(self.job, fault):
                words |= {"line", manner}
            elif is_on_device(self.job, fault.place):
                words.add("no_line")
        return words

    @property
    def variants(self) -> list[list[Fault]]:
        """With all faults, without each one, and with none. A clean job is compared with itself."""
        if len(self.faults) < 2:
            return [self.faults, []]
        return [self.faults, self.faults[1:], self.faults[:1], []]

    def drawn_seconds(self, faults: list[Fault]) -> float:
        """What the job was drawn to take with those faults. A step waits for its slowest rank."""
        steps = zip(*(fault.delays for fault in faults), strict=True)
        delays = (max(map(sum, zip(*each, strict=True))) for each in steps)
        return self.job.steps * self.job.step_seconds + sum(delays)

    def drawn_share(self, fault: Fault) -> float:
        rest = [each for each in self.faults if each is not fault]
        return 1 - self.drawn_seconds(rest) / self.drawn_seconds(self.faults)


def is_on_device(job: Job, place: str) -> bool:
    """Whether time that is added there is the GPU's, so that no line of the host's is at fault."""
    return job.device == "gpu" and place in (
        "forward",
        "backward",
        "optimizer",
        "kernels",
        "layers",
    )


def usual_manner(job: Job) -> str:
    """Beside a simulated GPU the host sleeps, to spare the cores."""
    return "sleeping" if job.device == "gpu" else "computing"


def manner_of(job: Job, fault: Fault) -> str | None:
    """None unless one line of the host's holds all of the fault's time."""
    if fault.place in ("gc", "checkpoint", "worker_startup"):
        return fault.place
    places = PHASES if fault.place == "any" else [fault.place]
    if all(place in PHASES and not is_on_device(job, place) for place in places):
        return fault.manner or usual_manner(job)
    return None


def planted_line(job: Job, fault: Fault) -> dict | None:
    """The keys that the first hotspot should have; the file is without its folder."""
    if not (manner := manner_of(job, fault)):
        return None
    in_workers = {"worker": usual_manner(job), "worker_startup": "computing"}
    mark = f"# planted: {in_workers.get(manner, manner)}"
    file = Path(__file__).with_name("accuracy_faults.py")
    lines = enumerate(file.read_text().splitlines(), start=1)
    (line,) = (number for number, text in lines if text.endswith(mark))
    process = "loader_worker" if manner in in_workers else "thread" if manner == "gil" else "rank"
    return {"file": file.name, "line": line, "process": process}


def draw_job(draw: random.Random) -> Job:
    noise = draw.uniform(0.005, 0.03)
    if draw.random() < 0.5:
        # Ranks that compute need a core each, and the benchmark is for two cores.
        framework, ranks = draw.choice([("ddp", 2)] * 5 + [("fsdp2", 2)] * 2 + [("ddp", 1)])
        micro_batches, steps = draw.choice((1, 1, 2)), draw.randint(50, 80)
        return Job(
            "gloo", framework, ranks, 1, micro_batches, steps, draw.uniform(0.02, 0.035), noise
        )
    family = draw.choice(["ddp"] * 4 + ["fsdp2"] * 2 + ["megatron", "zero", "pipeline"])
    frameworks, rank_counts, host_seconds = ON_GPU[family]
    framework, ranks = draw.choice(frameworks), draw.choice(rank_counts)
    stages = 2 if family == "pipeline" else 1
    micro_batches = {"ddp": draw.choice((1, 1, 2)), "pipeline": 4}.get(family, 1)
    seconds = max(0.04, ranks * micro_batches * host_seconds) * draw.uniform(1, 1.25)
    return Job("gpu", framework, ranks, stages, micro_batches, draw.randint(40, 60), seconds, noise)


def in_steps(draw: random.Random, steps: int, shape: str) -> list[float]:
    """For each step, how strongly a fault of that shape is there."""
    numbers = range(1, steps + 1)
    if shape == "stretch":
        length = draw.randint(steps // 5, steps * 3 // 5)
        first = draw.randint(5, steps - length + 1)
        return [first <= step < first + length for step in numbers]
    if shape == "on_and_off":
        length, chance = draw.choice((1, 1, 2, 4)), draw.uniform(0.2, 0.6)
        spells = range(steps // length)
        chosen = draw.sample(spells, max(3, round(chance * len(spells))))
        return [(step - 1) // length in chosen for step in numbers]
    if shape == "periodic":
        period = draw.randint(5, steps // 4)
        return [step > 1 and (step - 1) % period == 0 for step in numbers]
    if shape == "sudden":
        first = draw.randint(steps // 4, steps * 3 // 4)
        return [step >= first for step in numbers]
    if shape == "gradual":
        return [step - 1 for step in numbers]
    return [1] * steps


def make_fault(
    draw: random.Random,
    job: Job,
    scope: str,
    shape: str,
    place: str,
    ranks: list[int],
    least_share: float = LEAST_SHARE,
) -> Fault:
    strengths = in_steps(draw, job.steps, shape)
    struck = [ranks] * job.steps
    if shape == "in_turn":
        turn = draw.choice((1, 2, job.steps // (2 * len(ranks))))
        struck = [[ranks[step // turn % len(ranks)]] for step in range(job.steps)]
    elif shape == "random_rank":
        struck = [[draw.choice(ranks)] for _ in range(job.steps)]
    share = math.exp(draw.uniform(math.log(least_share), math.log(MOST_SHARE)))
    seconds = share / (1 - share) * job.step_seconds * job.steps / sum(strengths)
    delays = [
        [round(seconds * strength, 6) if rank in now else 0 for rank in range(job.ranks)]
        for strength, now in zip(strengths, struck, strict=True)
    ]
    return Fault(scope, shape, place, delays)


def draw_fault_of_some(draw: random.Random, job: Job) -> Fault:
    everyone = list(range(job.ranks))
    shapes = ["throughout", "stretch", "on_and_off"] * 2 + ["in_turn", "random_rank", "periodic"]
    shape = draw.choice(shapes)
    places = [*PHASES, "gc"] + ["kernels"] * (job.device == "gpu")
    if shape == "random_rank":
        return make_fault(draw, job, "some", shape, draw.choice([*places, "any"]), everyone)
    if shape == "periodic":
        return make_fault(draw, job, "some", shape, draw.choice(("checkpoint", "other")), [0])
    if shape == "in_turn":
        count = draw.randint(2, job.ranks)
    else:
        count = draw.choice((1, draw.randint(1, job.ranks - 1)))
    ranks = sorted(draw.sample(everyone, count))
    return make_fault(draw, job, "some", shape, draw.choice(places), ranks)


def draw_fault_of_all(draw: random.Random, job: Job) -> Fault:
    slowing = [*PHASES] + ["kernels"] * (job.device == "gpu")
    kinds = [
        ("data", draw.choice(("throughout", "throughout", "stretch", "on_and_off"))),
        ("other", draw.choice(("throughout", "periodic"))),  # as logging
        ("gc", draw.choice(("throughout", "periodic"))),
        ("checkpoint", "periodic"),
        (draw.choice(slowing), "sudden"),
        (draw.choice(slowing), "gradual"),
    ]
    if job.stages == 1:
        kinds.append(("eval", "periodic"))
    place, shape = draw.choice(kinds)
    return make_fault(draw, job, "all", shape, place, list(range(job.ranks)))


def draw_fault(draw: random.Random, job: Job) -> Fault:
    if job.stages > 1 and draw.random() < 0.25:
        replicas, stage = job.ranks // job.stages, draw.randrange(job.stages)
        ranks = list(range(stage * replicas, (stage + 1) * replicas))
        # Sharing the layers out saves less than half of their time.
        return make_fault(draw, job, "stage", "throughout", "layers", ranks, least_share=0.2)
    is_of_some = job.ranks > 1 and draw.random() < 0.6
    return (draw_fault_of_some if is_of_some else draw_fault_of_all)(draw, job)


def draw_set_up_fault(draw: random.Random, seed: int, job: Job) -> Case:
    place, shape = "worker_startup", "periodic"
    if job.device == "gpu":
        place, shape = "extra_gradient_sync", "throughout"
        job = replace(job, ranks=min(job.ranks, 4), micro_batches=4, step_seconds=0.08)
    return Case(seed, job, [make_fault(draw, job, "all", shape, place, list(range(job.ranks)))])


def can_be_told_apart(first: Fault, second: Fault) -> bool:
    """Otherwise one finding could be the right answer for both."""
    wide = {"any": PHASES, "kernels": ("forward", "backward"), "layers": (*PHASES, "kernels")}
    ours, theirs = ({fault.place, *wide.get(fault.place, ())} for fault in (first, second))
    return not ours & theirs


def with_manner(draw: random.Random, job: Job, fault: Fault) -> Fault:
    if fault.place not in PHASES or is_on_device(job, fault.place):
        return fault
    manners = [""] * 2 + ["blocked", "gil"] + ["sleeping"] * (job.device == "gloo")
    return replace(fault, manner=draw.choice(manners + ["worker"] * 3 * (fault.place == "data")))


def draw_case(seed: int) -> Case:
    draw = random.Random(f"case {seed}")
    job = draw_job(draw)
    if seed % 3 == 0:
        return Case(seed, job, [])
    if job.framework == "ddp" and draw.random() < 0.08:
        return draw_set_up_fault(draw, seed, job)
    faults = [draw_fault(draw, job)]
    wanted = 2 if draw.random() < 0.2 else 1
    while len(faults) < wanted:
        if can_be_told_apart(faults[0], second := draw_fault(draw, job)):
            faults.append(second)
    manners = random.Random(f"manners {seed}")
    return Case(seed, job, [with_manner(manners, job, fault) for fault in faults])
