"""Starts the ranks of accuracy.py, without importing PyTorch again for each.

Each line of standard input is a request: a case, a task, and the environment of a `trainprof run`.
The ranks are forked into that. The answer is a line with rank 0's result, or null if a rank failed.
"""

from __future__ import annotations

import atexit
import ctypes
import gc
import importlib
import json
import logging
import os
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from unittest import mock

import accuracy_training
import torch
from accuracy_cases import Case

PATIENCE_SECONDS = 180
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
TASKS = {"train": accuracy_training.train, "time_variants": accuracy_training.time_variants}


def keep_freed_memory() -> None:
    """By default glibc returns it to the kernel, on some ranks in every step and on others never.

    The page faults that follow slow such a rank by up to a third: a fault that nobody planted.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
    libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes


def be_rank(request: dict, rank: int, folder: Path) -> None:
    status = 1
    try:
        signal.alarm(PATIENCE_SECONDS)
        case = Case.from_json(request["case"])
        os.environ.clear()
        os.environ.update(request["environment"], GLOO_SOCKET_IFNAME="lo")
        for prefix in ("", "LOCAL_"):
            os.environ[f"{prefix}RANK"] = str(rank)
            os.environ[f"{prefix}WORLD_SIZE"] = str(case.job.ranks)
        if case.job.device == "gloo":
            keep_freed_memory()
            os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
        atexit._clear()  # the parent's
        training = accuracy_training.Training(case, rank, (folder / "store").as_uri())
        seconds = TASKS[request["task"]](training, case)
        (folder / f"{rank}.json").write_text(json.dumps(seconds))
        torch.distributed.destroy_process_group()
        atexit._run_exitfuncs()  # TraceML sends its last steps from there
        status = 0
    except BaseException:
        traceback.print_exc()
    ctypes.PyDLL(None).exit(status)  # Python's own way out would take a second


def run_ranks(request: dict) -> list[float] | None:
    with tempfile.TemporaryDirectory() as name:
        count = request["case"]["job"]["ranks"]
        running = {os.fork() or be_rank(request, rank, Path(name)) for rank in range(count)}
        has_failed = False
        while running:
            pid, status = os.wait()
            running.discard(pid)
            if status != 0 and not has_failed:
                has_failed = True
                for other in running:  # which would wait for it
                    os.kill(other, signal.SIGKILL)
        return None if has_failed else json.loads((Path(name) / "0.json").read_text())


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # frameworks print
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    # What a first optimizer and a first backward pass would import in every rank.
    modules = "torch._dynamo", "torch.fx.experimental.symbolic_shapes", *sys.argv[1:]
    # Megatron's import would initialise CUDA, which cannot be forked.
    os.environ.update(CUDA_VISIBLE_DEVICES="", PYTORCH_NVML_BASED_CUDA_CHECK="1")
    with mock.patch("torch.cuda._lazy_init", side_effect=RuntimeError("no GPU yet")):
        for module in modules:
            importlib.import_module(module)
    torch.set_num_threads(1)
    gc.freeze()  # or else each rank's first full collection would copy all of PyTorch's pages
    for line in sys.stdin:
        print(json.dumps(run_ranks(json.loads(line))), file=answers, flush=True)
    os._exit(0)  # Triton would list hundreds of objects that gc.freeze() has kept alive


if __name__ == "__main__":
    main()
