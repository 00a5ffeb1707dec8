"""What the benchmarks share: where the build is, what a process costs, and how to talk to one."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TRAINPROF_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "bin" / "trainprof"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
LONG_JOB_SAMPLE_RATE = 5  # to which the default falls

# Benchmarks read summary.json, which a large run leaves out by default.
os.environ["TRAINPROF_REPORT"] = "full"


class Cost(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


def cost(*command: str | Path, **options: Any) -> Cost:
    """Runs a command, which has to succeed. `options` are Popen's."""
    process = subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, **options})
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def least_seconds(*commands: list[str | Path], rounds: int = 5) -> list[float]:
    """Each command's CPU time. They take turns, so that all see the same machine."""
    turns = [[cost(*command).cpu_seconds for command in commands] for _ in range(rounds)]
    return [min(seconds) for seconds in zip(*turns, strict=True)]


def cpu_seconds(pid: int) -> float:
    """Of a live process and all its threads, without its children."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def resident_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith("Rss:"))


def ask(worker: subprocess.Popen[str], *words: object) -> str:
    """Sends a line to a process that was started with PIPES, and returns the line that answers."""
    print(*words, file=worker.stdin, flush=True)
    return worker.stdout.readline() or sys.exit(f"{worker.args!r} ended early; try it by hand")
