"""Runs the cases of accuracy.py, and keeps each one's run and its truth."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from accuracy_cases import Case, planted_line
from measure import PIPES, PROGRAM, ROOT, ask

sys.path.append(str(ROOT / "tests" / "e2e" / "helpers"))
import simulated_gpu

HOLD_OPEN = "import json, os, sys; print(json.dumps({**os.environ}), flush=True); sys.stdin.read()"
GPU_MODULES = ("megatron.core.tensor_parallel", "megatron.core.transformer", "deepspeed")
CONTROL_EVERY = 12  # seeds; such a clean job is timed against itself, to show the truth's own error


@contextlib.contextmanager
def session(run: Path, device: str) -> Iterator[dict[str, str]]:
    """A live `trainprof run`, and the environment in which a process is recorded by it."""
    command = [PROGRAM, "run", "-o", run, "--force-overwrite", "--report", "none", "--"]
    command += [sys.executable, "-I", "-S", "-c", HOLD_OPEN]
    with tempfile.TemporaryDirectory() as scratch:
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        if device == "gpu":
            environment |= simulated_gpu.environment(scratch)
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, **PIPES) as process:
            if line := process.stdout.readline():
                yield json.loads(line)
            errors = process.communicate()[1]
    if process.returncode != 0:
        raise SystemExit(errors)


class Recorder(contextlib.ExitStack):
    """`modules` are imported once for all ranks on gloo."""

    def __init__(self, folder: Path, modules: Sequence[str] = ()) -> None:
        super().__init__()
        self._folder, self._modules = folder, modules
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._parents: dict[str, subprocess.Popen[str]] = {}

    def _parent(self, device: str) -> subprocess.Popen[str]:
        """The process that forks the ranks. It takes only the probe and hooks from a session."""
        if device not in self._parents:
            python, modules = sys.executable, self._modules
            if device == "gpu":
                python, modules = simulated_gpu.CUDA_PYTHON, GPU_MODULES
            if not python:
                raise SystemExit("no PyTorch for CUDA: use scripts/bench, or give `--only gloo`")
            with session(self._scratch / "run", device) as environment:
                command = [python, Path(__file__).with_name("accuracy_job.py"), *modules]
            hooks = f"{environment['TRAINPROF_LIBRARIES']}/python/startup"
            paths = filter(None, (hooks, environment.get("PYTHONPATH")))
            environment["PYTHONPATH"] = os.pathsep.join(paths)
            parent = subprocess.Popen(command, env=environment, **PIPES)
            self._parents[device] = self.enter_context(parent)
        return self._parents[device]

    def _run(
        self, case: Case, task: str, run: Path, variables: dict[str, str]
    ) -> list[float] | None:
        parent = self._parent(case.job.device)
        with session(run, case.job.device) as environment:
            request = {"case": dataclasses.asdict(case), "task": task}
            return json.loads(
                ask(parent, json.dumps({**request, "environment": environment | variables}))
            )

    def truth_file(self, case: Case) -> Path:
        return self._folder / f"{case.seed:05}.json"

    def record(
        self, case: Case, variables: dict[str, str] | None = None, is_sized: bool = True
    ) -> float:
        """`variables` are for the ranks of the run that is judged. Returns the seconds taken.

        Unless the case is sized by a second run, its faults are taken to cost what was drawn.
        """
        begin, file = time.perf_counter(), self.truth_file(case)
        has_run = self._run(case, "train", file.with_suffix(""), variables or {}) is not None
        seconds: list[float] | None = []
        if not is_sized:
            seconds = [case.drawn_seconds(faults) for faults in case.variants if case.faults]
        elif has_run and (case.faults or case.seed % CONTROL_EVERY == 0):
            seconds = self._run(case, "time_variants", self._scratch / "run", {})
        truth = {"case": dataclasses.asdict(case), "variant_seconds": seconds if has_run else None}
        truth["is_sized"] = is_sized
        truth["lines"] = [planted_line(case.job, fault) for fault in case.faults]
        file.with_suffix(".part").write_text(json.dumps(truth))
        file.with_suffix(".part").rename(file)
        return time.perf_counter() - begin
