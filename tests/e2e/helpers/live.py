"""A job that steps until it is told to end, for the tests of what watches one."""

import json
import re

from harness import BUILD, wait_until

PACED = BUILD / "tests" / "paced_rank"
MODEL = ["--params", "1B", "--peak-tflops", "150"]
# A Python job whose rank N stays at line 3 until there is a file first.N, then at line 5 until go.
WAITING_IN_TURN = """import os, time, trainprof
def first():
    while not os.path.exists("first." + os.environ["RANK"]): time.sleep(0.02)
def second():
    while not os.path.exists("go"): time.sleep(0.02)
for step in range(5):
    trainprof.step()
first()
second()
"""


def status(trainprof):
    result = trainprof("status", "--json")
    return json.loads(result.stdout) if result.returncode == 0 else {}


def status_when(trainprof, condition, what):
    def answer():
        now = status(trainprof)
        return now and condition(now) and now

    return wait_until(answer, what)


def samples(text):
    """A Prometheus file, by name without the prefix and by labels other than session and host."""
    found = {}
    for name, labels, value in re.findall(r"^trainprof_(\w+)\{(.*)\} (\S+)$", text, re.M):
        pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
        key = (name, *(value for label, value in pairs if label not in ("session", "hostname")))
        assert key not in found
        found[key] = float(value)
    return found


def blames_rank_2(now):
    return any(f["kind"] == "straggler" and f["ranks"] == [2] for f in now["findings"])


def start_paced(trainprof, *options, ranks=4):
    """Rank 2 is slow in loading data."""
    job = trainprof.start("--session=demo", "--nproc-per-node", ranks, *options, PACED, 2)
    status_when(trainprof, lambda now: now["step"], "the job steps")
    return job
