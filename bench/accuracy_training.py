"""The training jobs of accuracy.py. They make no call to trainprof."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import torch
import torch.distributed as dist
import traceml_peer
from accuracy_cases import Case, Fault, Job
from accuracy_faults import SlowWorker, compute
from accuracy_work import USUAL_SHARES, ExtraWork
from measure import ROOT
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data import DataLoader

sys.path.append(str(ROOT / "tests" / "workloads"))
import gpu_job

LAYERS = 2
CPU_WIDTH, CPU_FLOPS = 64, 50e9  # about what one core does with these layers
GPU_WIDTH, GPU_TOKENS = 512, 512
TURN_STEPS = 10


def flops_per_token(width: int) -> int:
    return 3 * LAYERS * 2 * 8 * width**2


def set_up_gpu(case: Case, rank: int) -> torch.device:
    """Sets the simulated GPU's speed so that a step takes the job's time."""
    job = case.job
    flops = flops_per_token(GPU_WIDTH) * GPU_TOKENS * job.micro_batches
    seconds = job.step_seconds * (USUAL_SHARES["forward"] + USUAL_SHARES["backward"])
    link_rate = 50e9
    for fault in case.faults:
        if fault.place == "extra_gradient_sync":
            gradient_bytes = 2 * LAYERS * 8 * GPU_WIDTH**2
            link_rate = gradient_bytes * (job.micro_batches - 1) / fault.delays[0][0]
    os.environ["SIMGPU_TFLOPS"] = str(flops / seconds / 1e12)
    os.environ["SIMGPU_LINK_GBPS"] = str(link_rate / 1e9)
    os.environ["SIMGPU_SLOW"] = "1"
    torch.cuda.set_device(rank)
    return torch.device("cuda", rank)


def cpu_model(job: Job) -> nn.Module:
    model = nn.Sequential(*(gpu_job.Block(CPU_WIDTH) for _ in range(LAYERS)))
    if job.framework == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    mesh = init_device_mesh("cpu", (job.ranks,))
    for module in (model[0], model):
        fully_shard(module, mesh=mesh)
    return model


def pipeline(job: Job, device: torch.device) -> tuple[nn.Module, Callable[[torch.Tensor], None]]:
    """A stage, with DDP over its replicas, and the function that runs its passes."""
    shape = job.stages, job.ranks // job.stages
    mesh = init_device_mesh("cuda", shape, mesh_dim_names=("pp", "dp"))
    placement = {"device": device, "dtype": torch.bfloat16}
    blocks = nn.Sequential(*(gpu_job.Block(GPU_WIDTH, **placement) for _ in range(LAYERS)))
    replicas = mesh.get_group("dp")
    model = nn.parallel.DistributedDataParallel(blocks, process_group=replicas, init_sync=False)
    # Without examples, the stage finds its shapes in a trial pass, which upsets DDP's reducer.
    examples = [torch.zeros(GPU_TOKENS, 1, GPU_WIDTH, requires_grad=True, **placement)] * 2
    index, group = mesh.get_local_rank("pp"), mesh.get_group("pp")
    stage = PipelineStage(model, index, job.stages, device, *examples, group=group)
    kind = Schedule1F1B if job.framework == "1f1b" else ScheduleGPipe
    schedule = kind(stage, job.micro_batches, loss_fn=nn.functional.mse_loss)

    def run_passes(batch: torch.Tensor) -> None:
        inputs = [batch] if stage.is_first else []
        schedule.step(*inputs, target=batch.detach() if stage.is_last else None)

    return model, run_passes


class Training:
    def __init__(self, case: Case, rank: int, store: str) -> None:
        job = self._job = case.job
        self._case, self._is_on_gpu = case, job.device == "gpu"
        device = set_up_gpu(case, rank) if self._is_on_gpu else torch.device("cpu")
        backend = "nccl" if self._is_on_gpu else "gloo"
        dist.init_process_group(backend, init_method=store, rank=rank, world_size=job.ranks)
        torch.manual_seed(0)
        self._trace_step = traceml_peer.step_marker()
        self._run_pipeline = None
        if self._is_on_gpu and job.stages == 1:
            options = argparse.Namespace(strategy=job.framework, layers=LAYERS, width=GPU_WIDTH)
            self._model, self._backward, self._update = gpu_job.prepare(options, device)
        else:
            if self._is_on_gpu:
                self._model, self._run_pipeline = pipeline(job, device)
            else:
                self._model = cpu_model(job)
            optimizer = torch.optim.AdamW(self._model.parameters(), foreach=True)
            self._backward = torch.Tensor.backward
            self._update = lambda: (optimizer.step(), optimizer.zero_grad())
        if self._is_on_gpu:
            shape = GPU_TOKENS * job.micro_batches, 1, GPU_WIDTH
            self._batch = torch.ones(shape, device=device, dtype=torch.bfloat16)
        else:
            tokens = job.step_seconds * CPU_FLOPS / flops_per_token(CPU_WIDTH)
            self._batch = torch.randn(round(tokens / 2) * 2, CPU_WIDTH)
        self._work = ExtraWork(case, rank)
        self._plant_work()

    def _plant_work(self) -> None:
        work, parts = self._work, self._job.micro_batches

        def in_passes(_block: nn.Module, _inputs: object, output: torch.Tensor) -> None:
            if output.requires_grad:
                work.spend("forward", parts)
                if self._is_on_gpu:  # which now has work, so other ranks may have the cores
                    time.sleep(0.1 * self._job.step_seconds / parts)
                output.register_hook(lambda _: work.spend("backward", parts))

        kinds = gpu_job.Block, gpu_job.MegatronBlock
        *_, last = (each for each in self._model.modules() if isinstance(each, kinds))
        last.register_forward_hook(in_passes)
        register_optimizer_step_pre_hook(lambda *_: work.spend("optimizer"))

    def batches(self, faults: Sequence[Fault]) -> Iterator[torch.Tensor]:
        slow_batches = self._work.count_worker_delays(faults)
        worker = SlowWorker(slow_batches, computes=not self._is_on_gpu) if slow_batches else None

        def load(_: object) -> torch.Tensor:
            self._work.spend("data")
            if seconds := self._work.worker_seconds():
                worker.load(seconds)
            return self._batch

        loader = DataLoader(range(self._job.steps), collate_fn=load)
        for fault in self._case.faults:
            if fault.place == "worker_startup":
                second_epoch = fault.steps[0]
                seconds = fault.delays[second_epoch - 1][0]
                loader = DataLoader(
                    range(second_epoch - 1),
                    collate_fn=lambda _: self._batch,
                    num_workers=1,
                    worker_init_fn=lambda _, seconds=seconds: compute(seconds),
                    persistent_workers=fault not in faults,
                )
        return itertools.chain.from_iterable(itertools.repeat(loader))

    def _evaluate(self, seconds: float) -> None:
        rows = self._batch.chunk(self._job.micro_batches)[0]
        pass_seconds = self._job.step_seconds * USUAL_SHARES["forward"] / self._job.micro_batches
        held_out = DataLoader([rows] * max(1, round(seconds / pass_seconds)), batch_size=None)
        self._model.eval()
        with torch.no_grad():
            for batch in held_out:
                self._model(batch).sum().item()
        self._model.train()

    def _accumulate(self, batch: torch.Tensor, syncs_each: bool) -> None:
        parts = batch.chunk(self._job.micro_batches)
        for number, rows in enumerate(parts, start=1):
            is_quiet = self._job.framework == "ddp" and number < len(parts) and not syncs_each
            with self._model.no_sync() if is_quiet else contextlib.nullcontext():
                self._backward(self._model(rows).mean())

    def step(self, number: int, faults: Sequence[Fault], batches: Iterator[torch.Tensor]) -> None:
        self._work.begin_step(number, faults)
        self._work.between_steps()
        if seconds := self._work.seconds("eval"):
            self._evaluate(seconds)
        batch = next(batches).detach().requires_grad_(self._is_on_gpu)
        with self._trace_step(self._model):
            if self._run_pipeline:
                self._run_pipeline(batch)
            else:
                self._accumulate(batch, any(each.place == "extra_gradient_sync" for each in faults))
            self._update()
        if self._is_on_gpu:
            torch.cuda.current_stream().synchronize()  # as when the loss is logged

    def time_when_all_are_here(self) -> float:
        dist.barrier()
        if self._is_on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()


def train(training: Training, case: Case) -> list[float]:
    """The run that is judged. Returns its time."""
    batches = training.batches(case.faults)
    begin = training.time_when_all_are_here()
    for step in range(1, case.job.steps + 1):
        training.step(step, case.faults, batches)
    return [training.time_when_all_are_here() - begin]


def time_variants(training: Training, case: Case) -> list[float]:
    """The time of each variant's steps after the first, which is warm-up.

    They take turns of a few steps, so that a change in the machine's speed strikes all alike.
    """
    variants = case.variants
    batches = [training.batches(faults) for faults in variants]
    for faults, own in zip(variants, batches, strict=True):
        training.step(1, faults, own)
    totals = [0.0] * len(variants)
    order = list(range(len(variants)))
    for first in range(2, case.job.steps + 1, TURN_STEPS):
        steps = range(first, min(first + TURN_STEPS, case.job.steps + 1))
        begin = training.time_when_all_are_here()
        for index in order:
            for step in steps:
                training.step(step, variants[index], batches[index])
            totals[index] += -begin + (begin := training.time_when_all_are_here())
        order.reverse()
    return totals
