"""Drives the built program as a user would."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("TRAINPROF_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "bin" / "trainprof"
WORKLOADS = ROOT / "tests" / "workloads"
RANK = BUILD / "tests" / "scripted_rank"
SH_RANK = shlex.quote(str(RANK))
SHARED = ROOT.parent / "shared"
# A sanitizer reserves terabytes of address space. The GPU bundle has no such file.
CACHE = BUILD / "CMakeCache.txt"
IS_SANITIZED = CACHE.exists() and "TRAINPROF_SANITIZE:STRING=\n" not in CACHE.read_text()
TIMEOUT = float(os.environ.get("TRAINPROF_TEST_TIMEOUT", "300"))
TOKEN = {"TRAINPROF_TOKEN": "a secret of the test"}


def tool(name):
    """The path of a program that the test needs; skips the test without it."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def torch_python():
    """The interpreter that has PyTorch, which need not be the one that runs the tests."""
    return tool("torchrun").removesuffix("torchrun") + "python"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def shared_file(name):
    """A file of the optional outside data; skips the test without it."""
    path = SHARED / name
    return path if path.exists() else pytest.skip(f"outside data: {name} is absent")


def with_gloo_ending(script):
    """The text of a gloo job from outside tests/workloads, with the ending that those import."""
    # All on the script's first line, so that its lines keep their numbers.
    return f"import sys; sys.path.append({str(WORKLOADS)!r}); import gloo_ending; {script}"


def nsys_profile(folder, options, command, env):
    """Runs `command` under an nsys of the user's own, and returns the standard output.

    nsys gives its helper processes half a second to start, which a busy host can miss. So it is
    tried again, but only if the command never began.
    """
    began = folder / "began"
    nsys = [tool("nsys"), "profile", "-snone", "--cpuctxsw=none", "-tnvtx", "-ftrue", *options]
    words = [*nsys, "/bin/sh", "-c", ': >"$0" && exec "$@"', began, *command]
    for _ in range(5):
        done = subprocess.run(
            words, cwd=folder, env=env, capture_output=True, text=True, timeout=TIMEOUT, check=False
        )
        if began.exists():
            break
    assert done.returncode == 0, done.stderr
    began.unlink()
    return done.stdout


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.01)
    return result


def findings(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def planted_findings(report):
    """Without a slow start and the waiting for cores, which a loaded machine really causes."""
    return [
        finding
        for finding in report["findings"]
        if finding["kind"] != "overhead" or finding["cause"] not in ("startup", "cpu_contention")
    ]


def count(rank, name):
    return rank["ranges"][name]["count"]


def prose(text):
    """Wrapped text as one line."""
    return " ".join(text.split())


def verdict_in(summary):
    """The prose of a terminal summary after its first paragraph, which says where the time went."""
    time, _, rest = summary.partition("\n\n")
    assert re.match(r"(No|[\d,]+) (\w+ )?steps? in \d", time), summary
    return prose(rest)


def process_state(pid):
    """The letter of ps, or None for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


def is_alive(pid):
    return process_state(pid) not in (None, "Z", "X")


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Trainprof:
    """Runs trainprof in a scratch folder, with sessions of its own. The run goes to `self.out`."""

    def __init__(self, folder, runtime):
        self.folder = folder
        self.runtime = runtime
        self.out = folder / "run"
        self.env = {
            **os.environ,
            "TRAINPROF_RUNTIME_DIR": str(runtime),
            "XDG_STATE_HOME": str(runtime / "state"),
        }
        self.program = PROGRAM
        self.defaults = {}  # options of subprocess, for every call
        self.started = []

    def _options(self, env, options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if "input" not in options:
            streams["stdin"] = subprocess.DEVNULL
        env = {**self.env, **(env or {})}
        return {"cwd": self.folder, "env": env, "text": True, **streams, **self.defaults, **options}

    def __call__(self, *args, env=None, **options):
        command = [self.program, *map(str, args)]
        return subprocess.run(command, timeout=TIMEOUT, check=False, **self._options(env, options))

    def run(self, *args, **options):
        return self("run", "-o", self.out, *args, **options)

    def start(self, *args, env=None, **options):
        command = [self.program, "run", "-o", self.out, *map(str, args)]
        process = subprocess.Popen(command, **self._options(env, options))
        self.started.append(process)
        return process

    def paused(self, tag, ranks=1):
        """Waits until scripted ranks are at `pause:TAG`, and returns their pids."""
        files = [self.folder / f"{tag}.{rank}" for rank in range(ranks)]
        wait_until(lambda: all(file.exists() for file in files), f"all ranks pause at {tag}")
        return [int(file.read_text()) for file in files]

    def resume(self, tag):
        (self.folder / tag).touch()

    def finish(self, process, tag="go"):
        """Lets a started job run to its end, and returns its standard error."""
        self.resume(tag)
        return process.communicate(timeout=TIMEOUT)[1]

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def report(self, path=None):
        result = self("report", path or self.out, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def full_text(self, *options):
        """The run's report as prose. Its summary has one screen, and a finding that a busy host
        adds can push any line but the first finding's out of that."""
        result = self("report", self.out, "--full", *options)
        assert result.returncode == 0, result.stderr
        return prose(result.stdout)

    def close(self):
        for process in self.started:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
        # trainprof ends nothing unasked. All that this test started has its runtime folder.
        mark = f"\0TRAINPROF_RUNTIME_DIR={self.runtime}\0".encode()
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in b"\0" + (folder / "environ").read_bytes():
                    os.kill(int(folder.name), signal.SIGKILL)
        for process in self.started:
            process.wait(TIMEOUT)


def build_launcher(folder, compiler, *flags):
    """workloads/launcher.c, as a program in `folder`."""
    program = folder / "launcher"
    source = WORKLOADS / "launcher.c"
    subprocess.run([tool(compiler), *flags, "-pthread", source, "-o", program], check=True)
    return program
