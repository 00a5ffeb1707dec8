"""The ranks of accuracy.py: small real models and real gloo collectives.

Most of a step is timed waiting, which stands for a device's work and lets many ranks share two
cores. Garbage collections are real ones. The ranks make no call to trainprof.

Each line of standard input is a case. Its ranks are forked from this process, which has already
imported PyTorch, into the environment of that case's own `trainprof run`. The answer is a line with
rank 0's step times by its own clock, or null if a rank failed.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import importlib
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch
import torch.distributed as dist
import traceml_peer
from accuracy_cases import Fault, Job
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.utils.data import DataLoader

WIDTH, ROWS, LAYERS = 16, 4, 2
PASSES = ("forward", "backward")
PATIENCE_SECONDS = 300


class Device:
    """Spends one rank's time, with its share of the fault."""

    def __init__(self, job: Job, fault: Fault | None, rank: int) -> None:
        self.step = 1
        self._job, self._fault = job, fault
        self._noise = random.Random(f"{job.seed} {rank}")
        self._pace = self._noise.uniform(0.985, 1.015)  # no two devices are quite alike
        self._faulty_steps: set[int] = set()
        self._collected_in = 0
        if fault is None or rank not in fault.ranks:
            return
        turns = random.Random(job.seed)
        for step in range(fault.first_step, fault.last_step + 1):
            if fault.kind != "moving" or turns.choice(fault.ranks) == rank:
                self._faulty_steps.add(step)
        if fault.phase == "gc":
            self._heap = heap_that_takes(fault.seconds)

    def work(self, phase: str, parts: int = 1) -> None:
        seconds = self._job.seconds[phase] * self._pace
        seconds *= self._noise.lognormvariate(0, self._job.jitter)
        if (fault := self._fault) and self.step in self._faulty_steps:
            if fault.phase == phase:
                seconds += fault.seconds
            elif fault.phase == "layers" and phase in PASSES:
                seconds *= 1 + fault.seconds / sum(self._job.seconds[each] for each in PASSES)
            elif (fault.phase, fault.gc_phase) == ("gc", phase) and self._collected_in < self.step:
                self._collected_in = self.step
                self._collect(fault.seconds)
        time.sleep(seconds / parts)

    def _collect(self, seconds: float) -> None:
        """Also trims the heap, since a collection is slower between other work than on its own."""
        begin = time.thread_time()
        gc.collect()
        share = seconds / (time.thread_time() - begin)
        del self._heap[int(len(self._heap) * share**0.5) :]


def heap_that_takes(seconds: float) -> list[list[object]]:
    """Live objects, as many as a full collection needs about that long for."""
    gc.disable()
    heap: list[list[object]] = [[] for _ in range(200_000)]
    gc.collect()
    begin = time.process_time()
    gc.collect()
    wanted = int(len(heap) * seconds / (time.process_time() - begin))
    heap[wanted:] = [[] for _ in range(wanted - len(heap))]
    gc.collect()
    gc.enable()
    return heap


class Layer(nn.Module):
    def __init__(self, device: Device, uses: int) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.work = lambda phase: device.work(phase, uses)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        self.work("forward")
        hidden = self.linear(rows)
        if hidden.requires_grad:
            hidden.register_hook(lambda _: self.work("backward"))
        return hidden.tanh()


def train(job: Job, fault: Fault | None, rank: int, store: Path) -> list[float]:
    device = Device(job, fault, rank)
    dist.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=job.ranks)
    mesh = init_device_mesh("cpu", (job.stages, job.replicas), mesh_dim_names=("pp", "dp"))
    trace_step = traceml_peer.step_marker()
    torch.manual_seed(0)
    model = nn.Sequential(*(Layer(device, LAYERS * job.micro_batches) for _ in range(LAYERS)))
    if job.wrapper == "ddp":
        model = nn.parallel.DistributedDataParallel(model, process_group=mesh.get_group("dp"))
    else:
        for module in (model[0], model):
            fully_shard(module, mesh=mesh["dp"])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    optimizer.register_step_pre_hook(lambda *_: device.work("optimizer"))
    learn = pipelined(job, model, mesh) if job.schedule else accumulating(job, model)

    def collate(batches: list[torch.Tensor]) -> torch.Tensor:
        device.work("data")
        return batches[0]

    batches = torch.randn(job.steps, job.micro_batches * ROWS, WIDTH)
    seconds = []
    dist.barrier()
    begin = time.perf_counter()
    for batch in DataLoader(batches, collate_fn=collate):
        with trace_step(model):
            learn(batch)
            optimizer.step()
            optimizer.zero_grad()
        device.step += 1
        seconds.append(-begin + (begin := time.perf_counter()))
    dist.barrier()
    dist.destroy_process_group()
    return seconds


def accumulating(job: Job, model: nn.Module):
    def learn(batch: torch.Tensor) -> None:
        for number, rows in enumerate(batch.split(ROWS), start=1):
            is_quiet = job.wrapper == "ddp" and number < job.micro_batches
            with model.no_sync() if is_quiet else contextlib.nullcontext():
                nn.functional.mse_loss(model(rows), rows).backward()

    return learn


def pipelined(job: Job, model: nn.Module, mesh):
    index = mesh.get_local_rank("pp")
    # Without examples, the stage finds its shapes in a trial pass, which upsets DDP's reducer.
    examples = [torch.zeros(ROWS, WIDTH, requires_grad=wanted) for wanted in (index > 0, True)]
    cpu, group = torch.device("cpu"), mesh.get_group("pp")
    stage = PipelineStage(model, index, job.stages, cpu, *examples, group=group)
    kind = Schedule1F1B if job.schedule == "1f1b" else ScheduleGPipe
    schedule = kind(stage, job.micro_batches, loss_fn=nn.functional.mse_loss)

    def learn(batch: torch.Tensor) -> None:
        inputs = [batch] if stage.is_first else []
        schedule.step(*inputs, target=batch if stage.is_last else None)

    return learn


def be_rank(case: dict, rank: int, folder: Path) -> None:
    status = 1
    try:
        signal.alarm(PATIENCE_SECONDS)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        job, fault = Job(**case["job"]), case["fault"] and Fault(**case["fault"])
        os.environ.clear()
        os.environ.update(case["environment"])
        for prefix in ("", "LOCAL_"):
            os.environ.update({f"{prefix}RANK": str(rank), f"{prefix}WORLD_SIZE": str(job.ranks)})
        atexit._clear()  # the parent's
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        (folder / f"{rank}.json").write_text(json.dumps(train(job, fault, rank, folder / "store")))
        atexit._run_exitfuncs()  # TraceML sends its last steps from there
        status = 0
    except BaseException:
        traceback.print_exc()
    ctypes.PyDLL(None).exit(status)  # Python's own way out would take a second


def run_case(case: dict) -> list[float] | None:
    with tempfile.TemporaryDirectory() as name:
        ranks = []
        for rank in range(Job(**case["job"]).ranks):
            ranks.append(os.fork() or be_rank(case, rank, Path(name)))
        statuses = [os.waitpid(pid, 0)[1] for pid in ranks]
        return None if any(statuses) else json.loads((Path(name) / "0.json").read_text())


def main() -> None:
    # What a first optimizer and a first backward pass would import in every rank.
    import torch._dynamo
    import torch.fx.experimental.symbolic_shapes

    for module in sys.argv[1:]:
        importlib.import_module(module)
    torch.set_num_threads(1)
    gc.freeze()  # or else each rank's first full collection would copy all of PyTorch's pages
    for line in sys.stdin:
        print(json.dumps(run_case(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
