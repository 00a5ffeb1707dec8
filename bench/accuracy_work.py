"""The noise and the faults of accuracy.py, as they strike one rank."""

from __future__ import annotations

import gc
import os
import random
import time
from collections.abc import Sequence

import accuracy_faults
import torch
from accuracy_cases import PHASES, Case, Fault, is_on_device, usual_manner

# Of a step. The passes are the model's own; a rank is given the rest of what it needs.
USUAL_SHARES = {"data": 0.005, "forward": 0.32, "backward": 0.63, "optimizer": 0.04, "other": 0.005}
TAIL = 2.5  # Pareto's exponent: the noise has a variance, and no higher moment
GPU_HERTZ = 1.98e9  # of the simulated GPU


def compute_for(seconds: float, square: torch.Tensor = torch.ones(48, 48)) -> None:  # noqa: B008
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        torch.mm(square, square)


class ExtraWork:
    """On gloo it is computation. Beside a simulated GPU the host sleeps, to spare the cores."""

    def __init__(self, case: Case, rank: int) -> None:
        self._case, self._rank = case, rank
        self._is_on_gpu = case.job.device == "gpu"
        self._seconds: dict[str, float] = {}
        self._planted: dict[str, tuple[str, float]] = {}  # by phase: a manner, and its seconds
        self._manners = {
            "computing": accuracy_faults.compute,
            "sleeping": accuracy_faults.sleep,
            "blocked": accuracy_faults.block,
        }
        if any(fault.manner == "gil" for fault in case.faults):
            self._manners["gil"] = accuracy_faults.GilHolder(not self._is_on_gpu).hold
        collects = any(fault.place == "gc" and rank in fault.ranks for fault in case.faults)
        self._heap = [[] for _ in range(40_000 if collects else 0)]
        gc.collect()

    def begin_step(self, step: int, faults: Sequence[Fault]) -> None:
        """A step has the same noise whichever of the case's faults it has."""
        job = self._case.job
        noise = random.Random(f"noise {self._case.seed} {step} {self._rank}")
        seconds = self._seconds = dict.fromkeys(("gc", "checkpoint", "eval", "kernels"), 0.0)
        self._planted = {}
        for phase, share in USUAL_SHARES.items():
            longer = job.noise * (TAIL - 1) * (noise.paretovariate(TAIL) - 1)
            is_given = phase == "data" or (phase == "optimizer" and self._is_on_gpu)
            seconds[phase] = job.step_seconds * share * (longer + is_given)
        for fault in self._case.faults:
            delays = fault.delays[step - 1]
            if fault.place == "layers":  # the cure is to share them among the stages
                delay = delays[self._rank] if fault in faults else sum(delays) / len(delays)
                seconds["forward"] += delay / 3
                seconds["backward"] += delay * 2 / 3
            elif fault in faults and (fault.place in seconds or fault.place == "any"):
                place = noise.choice(PHASES) if fault.place == "any" else fault.place
                if place not in PHASES or is_on_device(job, place):
                    seconds[place] += delays[self._rank]
                elif delays[self._rank]:
                    self._planted[place] = fault.manner or usual_manner(job), delays[self._rank]
        if self._is_on_gpu:
            os.environ["SIMGPU_SLOW"] = str(1 + seconds["kernels"] / job.step_seconds)

    def seconds(self, place: str) -> float:
        return self._seconds[place]

    def count_worker_delays(self, faults: Sequence[Fault]) -> int:
        in_worker = (fault for fault in faults if fault.manner == "worker")
        return sum(bool(delays[self._rank]) for fault in in_worker for delays in fault.delays)

    def worker_seconds(self) -> float:
        manner, seconds = self._planted.get("data", ("", 0))
        return seconds if manner == "worker" else 0

    def spend(self, phase: str, parts: int = 1) -> None:
        seconds = self._seconds[phase] / parts
        if not self._is_on_gpu:
            compute_for(seconds)
        elif phase in ("data", "other"):
            time.sleep(seconds)
        else:
            torch.cuda._sleep(int(seconds * GPU_HERTZ))
        manner, seconds = self._planted.get(phase, ("", 0))
        if manner in self._manners:
            self._manners[manner](seconds / parts)

    def between_steps(self) -> None:
        self.spend("other")
        accuracy_faults.collect_garbage(self._seconds["gc"])
        if seconds := self._seconds["checkpoint"]:
            torch.save({"weights": torch.ones(1000)}, accuracy_faults.SlowStorage(seconds))
