"""Measures how long `trainprof run` outlives the last rank, after a large job.

    python bench/exit_delay.py [--mebibytes N] [--nodes N] [--steps N] [--seconds N] [CASE ...]

`ranges` is one node whose two ranks have stored 1 GiB of ranges. `nodes` is 128 real agents on this
machine, with a rank each, after a million steps. `samples` is as many agents with 8 Python ranks
each, whose stacks are sampled; it needs about 8 GB. `stalled` is a run on a FUSE mount that is
stopped in mid-job. Fails if one takes longer than promised, or prints no verdict.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from measure import BUILD, LONG_JOB_SAMPLE_RATE, PROGRAM

RANK = BUILD / "tests" / "scripted_rank"
PROMISED_SECONDS = {"ranges": 2, "nodes": 5, "samples": 5, "stalled": 10}
SAMPLED_RANK = Path(__file__).resolve().with_name("sampled_rank.py")
RANKS_PER_NODE = 8
STEPS_A_LEG = 50_000  # which fit a rank's ring


class Job(NamedTuple):
    title: str
    agents: list["subprocess.Popen[bytes]"]
    ranks: list[int]  # paused at `end`


def start(*words: object) -> "subprocess.Popen[bytes]":
    with Path("log").open("a") as log:
        return subprocess.Popen([PROGRAM, "run", "--session=bench", *map(str, words)], stderr=log)


def paused(tag: str, ranks: int) -> list[int]:
    files = [Path(f"{tag}.{rank}") for rank in range(ranks)]
    while not all(file.exists() for file in files):
        time.sleep(0.05)
    return [int(file.read_text()) for file in files]


def stored_mebibytes() -> float:
    return sum(file.stat().st_size for file in Path("run").rglob("*.tpr")) / 2**20


def ranges(options: argparse.Namespace) -> Job:
    loop = f"while [ ! -e enough ]; do {RANK} steps:200:50000:1; done; exec {RANK} pause:end"
    flags = ["-o", "run", "--step-range=step", "--max-detail=1T", "--capture-range=none"]
    agent = start(*flags, "--nproc-per-node=2", "sh", "-c", loop)
    while stored_mebibytes() < options.mebibytes:
        time.sleep(0.2)
    Path("enough").touch()
    pids = paused("end", 2)
    return Job(f"{stored_mebibytes():,.0f} MiB of ranges", [agent], pids)


def least_step() -> int:
    asked = subprocess.run([PROGRAM, "status", "--json"], capture_output=True, check=True)
    return int(min(rank["step"] or 0 for rank in json.loads(asked.stdout)["ranks"]))


def start_nodes(count: int, ranks_per_node: int, *words: object) -> list["subprocess.Popen[bytes]"]:
    flags = ["-o", "run", "--nproc-per-node", ranks_per_node, "--master-addr=127.0.0.1"]
    return [start(*flags, "--nnodes", count, "--node-rank", node, *words) for node in range(count)]


def nodes(options: argparse.Namespace) -> Job:
    legs = [min(STEPS_A_LEG, options.steps - done) for done in range(0, options.steps, STEPS_A_LEG)]
    script = [word for n, leg in enumerate(legs) for word in (f"train:{leg}", f"pause:leg{n}")]
    agents = start_nodes(options.nodes, 1, RANK, *script, "pause:end")
    for number in range(len(legs)):
        paused(f"leg{number}", options.nodes)
        while least_step() < sum(legs[: number + 1]):
            time.sleep(0.5)
        Path(f"leg{number}").touch()
    title = f"{options.nodes} nodes after {options.steps:,} steps, {stored_mebibytes():,.0f} MiB"
    return Job(title, agents, paused("end", options.nodes))


def samples(options: argparse.Namespace) -> Job:
    command = [sys.executable, "-s", SAMPLED_RANK, options.seconds]
    rate = f"--sample-rate={LONG_JOB_SAMPLE_RATE}"
    agents = start_nodes(options.nodes, RANKS_PER_NODE, rate, "--", *command)
    pids = paused("end", options.nodes * RANKS_PER_NODE)
    title = f"{len(pids):,} sampled ranks after {options.seconds} s, {stored_mebibytes():,.0f} MiB"
    return Job(title, agents, pids)


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def seconds_after_last_rank(job: Job) -> float:
    Path("end").touch()
    for pid in job.ranks:
        while is_running(pid):
            time.sleep(0.002)
    began = time.perf_counter()
    statuses = {agent.wait() for agent in job.agents}
    seconds = time.perf_counter() - began
    log = Path("log").read_text()
    if statuses != {0} or " recorded" not in log:
        sys.exit(f"no verdict, or statuses {statuses}:\n{log}")
    return seconds


def stalled() -> tuple[str, float]:
    Path("backing").mkdir()
    Path("mount").mkdir()
    server = subprocess.Popen(["bindfs", "-f", "backing", "mount"])
    try:
        while not Path("mount").is_mount():
            time.sleep(0.05)
        script = ["train:20", "pause:stall", "train:30", "pause:end"]
        agent = start("-o", "mount/run", RANK, *script)
        paused("stall", 1)
        time.sleep(1.1)
        server.send_signal(signal.SIGSTOP)
        Path("stall").touch()
        title = "a file system that has just stalled"
        return title, seconds_after_last_rank(Job(title, [agent], paused("end", 1)))
    finally:
        server.send_signal(signal.SIGCONT)
        subprocess.run(["fusermount", "-uz", "mount"], check=False)
        server.terminate()
        server.wait()


def measure(case: str, options: argparse.Namespace) -> tuple[str, float]:
    if case == "stalled":
        return stalled()
    job = {"ranges": ranges, "nodes": nodes, "samples": samples}[case](options)
    return job.title, seconds_after_last_rank(job)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(PROMISED_SECONDS), metavar="CASE")
    parser.add_argument("--mebibytes", type=int, default=1024)
    parser.add_argument("--nodes", type=int, default=128)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=20, help="that sampled ranks train for")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not set(options.cases) <= set(PROMISED_SECONDS):
        parser.error(f"the cases are {', '.join(PROMISED_SECONDS)}")
    if not options.inside:  # with ports and mounts of its own
        enter = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        enter += ["sh", "-c", 'ip link set lo up && exec "$@"']
        os.execvp(enter[0], [*enter, "sh", sys.executable, *sys.argv, "--inside"])

    os.environ["TRAINPROF_REPORT"] = "auto"
    print("| after | exit delay | promised |\n|---|---:|---:|")
    is_late = False
    for case in options.cases:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            os.chdir(folder)
            os.environ["TRAINPROF_RUNTIME_DIR"] = os.environ["XDG_STATE_HOME"] = folder
            title, seconds = measure(case, options)
        print(f"| {title} | {seconds:.1f} s | {PROMISED_SECONDS[case]} s |", flush=True)
        is_late = is_late or seconds > PROMISED_SECONDS[case]
    return is_late


if __name__ == "__main__":
    sys.exit(main())
