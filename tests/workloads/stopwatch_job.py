"""A training job that times all it does, and appends the laps to `laps.ATTEMPT.RANK`.

    stopwatch_job.py STEPS [crash|hang|pause STEP]

The first attempt fails at that step. It saves every SAVE_EVERY steps, and resumes from there.
Every fifth step also saves a file that is no checkpoint.
"""

# ruff: noqa: E402
import time

BEGAN = time.time()

import contextlib
import json
import os
import sys
from pathlib import Path

import gloo_ending  # noqa: F401
import torch
import torch.distributed as dist

RANK = int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")))
ATTEMPT = sum(
    int(os.environ.get(n, "0")) for n in ("TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT")
)
SAVE_EVERY = int(os.environ.get("SAVE_EVERY", "0"))
STATE = Path("state.pt")
LAPS = os.open(f"laps.{ATTEMPT}.{RANK}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def write_lap(use, step, begin):
    os.write(LAPS, json.dumps([use, step, begin, time.time()]).encode() + b"\n")


@contextlib.contextmanager
def lap(use, step):
    begin = time.time()
    yield
    write_lap(use, step, begin)


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        time.sleep(0.5 if index == 0 else 0.015)  # the first stands for replayed data
        return torch.ones(8)


class Model(torch.nn.Linear):
    def forward(self, batch):
        time.sleep(0.03 + 0.04 * RANK)
        return super().forward(batch)


class SlowToSave:
    def __reduce__(self):
        time.sleep(0.4)
        return int, ()


def fail(how, step):
    write_lap(how, step, time.time())
    if how == "crash":
        os._exit(1)
    Path(f"failed.{RANK}").touch()
    time.sleep(600)


def main(steps, failure=None, failing_step=0):
    write_lap("began", 0, BEGAN)
    if "MASTER_ADDR" in os.environ:
        # A store of its own, since torchrun's keeps the addresses of the attempt before.
        store, size = f"file://{Path.cwd()}/store.{ATTEMPT}", int(os.environ["WORLD_SIZE"])
        dist.init_process_group("gloo", store, rank=RANK, world_size=size)
    model = Model(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    done = 0
    if STATE.exists():
        state = torch.load(STATE, weights_only=False)
        model.load_state_dict(state["model"])
        done = state["step"]
    batches = iter(torch.utils.data.DataLoader(Samples(), batch_size=None))
    for step in range(done + 1, int(steps) + 1):
        if ATTEMPT == 0 and step == int(failing_step) and (RANK == 1 or failure == "pause"):
            fail(failure, step)
        with lap("data", step):
            batch = next(batches)
        with lap("compute", step):
            model(batch).sum().backward()
        if dist.is_initialized():
            with lap("wait", step):
                dist.all_reduce(model.weight.grad)
        with lap("compute", step):
            optimizer.step()
        write_lap("step", step, time.time())
        time.sleep(0.01)
        if SAVE_EVERY and step % SAVE_EVERY == 0 and RANK == 0:
            with lap("checkpoint", step):
                torch.save({"model": model.state_dict(), "step": step, "slow": SlowToSave()}, STATE)
        if step % 5 == 0 and RANK == 0:
            with lap("checkpoint", step):
                torch.save({"step": step}, "metrics.pt")
    time.sleep(0.3)


main(*sys.argv[1:])
