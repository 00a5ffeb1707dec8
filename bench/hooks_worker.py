"""One side of hooks.py: a DDP job of one rank, on one core. It makes no call to trainprof.

Usage: hooks_worker.py WIDTH WORKERS

With loader workers, batches take so long to make that the workers are always busy.

Each line of input is a number of steps to take, or "start" or "save" for torch.profiler. The answer
is that work's seconds: on the wall, of this thread's CPU, and of the other threads'.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import traceml_peer
from torch import nn

LAYERS, SEQUENCE, BATCH, VOCABULARY = 4, 32, 4, 256
MOST_STEPS = 20_000
AUGMENTATIONS = 2000


def augment(rows: list[torch.Tensor]) -> torch.Tensor:
    for _ in range(AUGMENTATIONS):
        rows = [torch.tensor(json.loads(json.dumps(row.tolist()))) for row in rows]
    return torch.stack(rows)


def trainer(width: int, workers: int) -> Callable[[], None]:
    trace_step = traceml_peer.step_marker()
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
    network = nn.Sequential(
        nn.Embedding(VOCABULARY, width),
        nn.TransformerEncoder(layer, LAYERS),
        nn.Linear(width, VOCABULARY),
    )
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.AdamW(model.parameters())
    rows = torch.randint(VOCABULARY, (MOST_STEPS * BATCH, SEQUENCE + 1))
    loading = {"num_workers": workers, "collate_fn": augment} if workers else {}
    batches = iter(torch.utils.data.DataLoader(rows, batch_size=BATCH, **loading))

    def step() -> None:
        tokens = next(batches)
        with trace_step(model):
            logits = model(tokens[:, :-1])
            nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()).backward()
            optimizer.step()
            optimizer.zero_grad()

    return step


def clocks() -> tuple[float, float, float]:
    own = time.thread_time()
    return time.perf_counter(), own, time.process_time() - own


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    step = trainer(*map(int, sys.argv[1:]))
    # Its cheapest on a CPU: no shapes, stacks or memory.
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
    for request in map(str.strip, sys.stdin):
        before = clocks()
        if request == "start":
            profiler.start()
        elif request == "save":
            profiler.stop()
            with tempfile.TemporaryDirectory() as folder:
                profiler.export_chrome_trace(f"{folder}/trace.json")
        else:
            for _ in range(int(request)):
                step()
        print(*(end - begin for begin, end in zip(before, clocks(), strict=True)), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
