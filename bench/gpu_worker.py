"""One side of bench/gpu.py: does the work that each line of input names, and prints its cost."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable

import torch
from torch import nn


def trainer(width: int, layers: int, batch: int, length: int) -> Callable[[], None]:
    layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, batch_first=True)
    model = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False).cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    inputs = torch.randn(batch, length, width, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        model(inputs).float().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    counter = torch.zeros(1, device="cuda")
    works = {
        "large": trainer(width=1024, layers=12, batch=16, length=1024),
        "small": trainer(width=256, layers=12, batch=2, length=64),
        "launch": lambda: counter.add_(1),
    }
    for line in sys.stdin:
        name, count = line.split()
        work = works[name]
        # The cheapest that it offers: no operators.
        profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
        cpu = time.process_time()
        with profiler if "--profile" in sys.argv else contextlib.nullcontext():
            wall = time.perf_counter()
            for _ in range(int(count)):
                work()
            torch.cuda.synchronize()
            wall = time.perf_counter() - wall
        if name == "launch":
            time.sleep(0.3)  # for the threads that store the last records
        print(wall, time.process_time() - cpu, flush=True)


main()
