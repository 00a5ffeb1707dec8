"""Measures a session of many nodes: real agents with synthetic ranks, all on this machine.

The nodes share no folder, so the leader stores every rank's steps. They run in a network namespace
of their own, whose loopback counter is then the traffic, with TCP's headers and acknowledgements.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measure import BUILD, PROGRAM, cpu_seconds, resident_bytes

RANK = BUILD / "tests" / "scripted_rank"
RANKS_A_NODE = 8
STEP_MS = 1000
WATCHED_SECONDS = 30
STOPS = 5


def ask(*words: str) -> str:
    return subprocess.run([PROGRAM, *words], capture_output=True, text=True, check=True).stdout


def status() -> Any:
    return json.loads(ask("status", "--json"))


def start_node(node: int, nodes: int) -> "subprocess.Popen[bytes]":
    flags = f"-o node{node} --session scale --step-range step --nproc-per-node {RANKS_A_NODE}"
    place = f"--nnodes {nodes} --node-rank {node} --master-addr 127.0.0.1"
    command = [PROGRAM, "run", *flags.split(), *place.split(), RANK, f"steps:9999:10:{STEP_MS}"]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def wait_for_ranks(ranks: int) -> None:
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        time.sleep(2)
        if sum(rank["step"] is not None for rank in status()["ranks"]) == ranks:
            return
    sys.exit("not all ranks have connected")


def loopback_bytes() -> int:
    line = next(line for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line)
    return int(line.split(":")[1].split()[0])


def seconds_to_stop() -> float:
    start = time.perf_counter()
    ask("stop")  # fails unless every rank's capture is complete and on disk
    seconds = time.perf_counter() - start
    ask("start")
    time.sleep(2)
    return seconds


def measure(nodes: int) -> str:
    ranks = nodes * RANKS_A_NODE
    processes = [start_node(node, nodes) for node in range(nodes)]
    leader = processes[0].pid
    try:
        wait_for_ranks(ranks)
        before = (loopback_bytes(), cpu_seconds(leader))
        time.sleep(WATCHED_SECONDS)
        traffic = (loopback_bytes() - before[0]) / ranks / (WATCHED_SECONDS * 1000 / STEP_MS)
        load = (cpu_seconds(leader) - before[1]) / WATCHED_SECONDS
        stops = [seconds_to_stop() for _ in range(STOPS)]
        running_mb = resident_bytes(leader) / 1e6
        ask("stop", "--kill")
        peak_mb = os.wait4(leader, 0)[2].ru_maxrss * 1024 / 1e6
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()
    summary = json.loads(Path("node0/summary.json").read_text())
    if sum(rank["steps"] is not None for rank in summary["ranks"]) != ranks:
        sys.exit("the leader's summary lacks ranks")
    return (
        f"| {nodes} | {ranks:,} | {statistics.median(stops):.2f} s ({max(stops):.2f}) | "
        f"{running_mb:.0f} MB ({peak_mb:.0f}) | {load:.1%} | {traffic:.0f} bytes |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        enter = ["unshare", "--net", "--map-root-user"]
        enter += ["sh", "-c", 'ip link set lo up && exec "$@"']
        os.execvp(enter[0], [*enter, "sh", sys.executable, *sys.argv, "--inside"])

    print("| nodes | ranks | `stop` (longest) | leader (peak) | of a core | a rank's step |")
    print("|---|---|---|---|---|---|")
    for nodes in args.nodes:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            os.chdir(folder)
            os.environ["TRAINPROF_RUNTIME_DIR"] = os.environ["XDG_STATE_HOME"] = folder
            os.environ["TRAINPROF_TOKEN"] = secrets.token_hex(32)
            print(measure(nodes), flush=True)


if __name__ == "__main__":
    main()
