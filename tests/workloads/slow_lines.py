"""A PyTorch job with one slow line, beside a healthy one that takes longer. A line's comment is the
name of the scene that has it."""

import gc
import os
import queue
import subprocess
import sys
import threading
import time

import gloo_ending  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn

SCENE = sys.argv[1]
RANK = int(os.environ.get("RANK", "0"))
STEPS = 40
step = 0


class Model(nn.Linear):
    def forward(self, rows):
        time.sleep(0.03)
        if SCENE == "straggler" and RANK == 1:
            time.sleep(0.025)  # straggler
        if SCENE == "slowdown" and step >= STEPS // 2:
            time.sleep(0.025)  # slowdown
        return super().forward(rows)


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if SCENE == "worker":
            time.sleep(0.06)  # worker
        if SCENE == "program":
            subprocess.run(["sleep", "0.06"], capture_output=True, check=True)  # program
        return torch.ones(4)


class Validation(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        if index == 0:
            time.sleep(0.25)  # validation
        return torch.ones(4)


def validate(model):
    model.eval()
    with torch.no_grad():
        for batch in torch.utils.data.DataLoader(Validation()):
            model(batch)
    time.sleep(0.3)  # metrics
    model.train()


def beat():
    while True:
        time.sleep(0.3)


def hog():
    while True:
        sum(range(50_000))  # hog


def prefetched(batches):
    ready = queue.Queue(1)

    def fetch():
        for batch in batches:
            time.sleep(0.08)  # prefetch
            ready.put(batch)

    threading.Thread(target=fetch, daemon=True).start()
    for _ in range(STEPS):
        yield ready.get()


def main():
    global step
    model = Model(4, 4)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    workers = {"num_workers": 1, "multiprocessing_context": sys.argv[2]} if sys.argv[2:] else {}
    batches = torch.utils.data.DataLoader(Samples(), **workers)
    if SCENE in ("prefetch", "hog"):
        threading.Thread(target=beat if SCENE == "prefetch" else hog, daemon=True).start()
    for batch in prefetched(list(batches)) if SCENE == "prefetch" else batches:
        step += 1
        model(batch).sum().backward()
        optimizer.step()
        time.sleep(0.001)
        if SCENE == "stall" and step == 25:
            time.sleep(1.5)  # stall
        if SCENE == "validation" and step % 10 == 5:
            validate(model)
        if SCENE == "collect" and step % 2 == 0:
            gc.collect()  # collect
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
