"""Steps with a fault of the host, which the first argument names."""

import multiprocessing
import os
import subprocess
import sys
import time

import trainprof

MIB = 2**20


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def share_a_core():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as neighbour:
        for _ in range(100):
            with trainprof.phase("forward"):
                compute(0.01)
            trainprof.step()
        neighbour.kill()


def train_beside(leak):
    for step in range(100):
        time.sleep(0.04)
        leak(step)
        trainprof.step()


def keep_memory():
    kept = []
    train_beside(lambda _: kept.append(b"x" * 3 * MIB) if os.environ["RANK"] == "1" else None)


def copy_pages():
    """A forked loader worker writes to a dataset of 400 MiB, bit by bit. Another only holds it."""
    dataset = bytearray(b"x") * (400 * MIB)
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def load(is_idle):
        with open("/proc/self/comm", "w") as name:
            name.write("pt_data_worker")
        while not is_idle:
            start = theirs.recv() * 3 * MIB
            dataset[start : start + 3 * MIB : 4096] = bytes(768)
            theirs.send(None)
        time.sleep(3600)

    for is_idle in (False, True):
        context.Process(target=load, args=(is_idle,), daemon=True).start()
    train_beside(lambda step: (ours.send(step), ours.recv()))


globals()[sys.argv[1]]()
