"""`trainprof export` of sampled stacks, read back by the real pprof."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from exports import export
from harness import RANK, ROOT, TIMEOUT, prose

# Each rank has a line of its own, and a function whose names would break a careless format.
JOB = r"""import os, time, trainprof
def first(): time.sleep(0.03)
def second(): time.sleep(0.03)
def odd(): time.sleep(0.03)
odd.__code__ = odd.__code__.replace(co_filename="a;b\n\udcff.py", co_name="x;y 1\nz")
if hasattr(odd.__code__, "co_qualname"):
    odd.__code__ = odd.__code__.replace(co_qualname=odd.__code__.co_name)
for step in range(1, 31):
    with trainprof.phase("data"):
        (first if os.environ["RANK"] == "0" else second)()
    if step > 15:
        odd()
    trainprof.step()
"""


def pprof(file, *options):
    program = os.environ.get("TRAINPROF_PPROF") or pytest.skip("pprof is not installed")
    # It takes a name that is no file's for an address.
    assert file.is_absolute() and file.is_file()
    done = subprocess.run([program, *options, file], capture_output=True, timeout=TIMEOUT)
    warnings = [line for line in done.stderr.splitlines() if b"as range, not regexp" not in line]
    assert (done.returncode, warnings) == (0, [])
    return done.stdout.decode()


def flat(file, *options):
    """The own value of each entry of pprof's table, in microseconds or samples."""
    unit = [] if "-sample_index=samples" in options else ["-unit=us"]
    table = pprof(file, "-top", "-nodefraction=0", *unit, *options)
    rows = re.findall(r"^ *([\d.]+)(?:us)? +\S+% +\S+% +\S+ +\S+% +(.*)", table, re.M)
    return {name: float(value) for value, name in rows if float(value) > 0}


@pytest.fixture
def run(trainprof):
    (trainprof.folder / "job.py").write_text(JOB)
    result = trainprof.run("--nproc-per-node=2", "--", sys.executable, "job.py")
    assert result.returncode == 0, result.stderr
    return trainprof.out


def test_pprof_reads_the_lines_labels_and_values(trainprof, run):
    said = trainprof("export", run, "-o", "s.pprof").stdout
    file = trainprof.folder / "s.pprof"
    samples = int(re.search(r"Ranks 0-1: ([\d,]+) stack samples", said)[1].replace(",", ""))
    assert sum(flat(file, "-sample_index=samples").values()) == samples
    assert samples == trainprof.report()["sampling"]["samples"]
    assert "Type: wall" in pprof(file, "-top")
    assert "job.<module>" in pprof(file, "-top")

    for rank, own, other in ((0, "first", "second"), (1, "second", "first")):
        lines = flat(file, "-lines", f"-tagfocus=rank={rank}", "-tagignore=phase=startup")
        assert [name for name in lines if re.match(rf"job\.{own} .*job\.py:{rank + 2}$", name)]
        assert not [name for name in lines if other in name]
    in_data = flat(file, "-tagfocus=phase=data")
    assert {"job.first", "job.second"} <= set(in_data)
    assert not [name for name in in_data if "a;b" in name]
    tags = pprof(file, "-tags")
    for word in ("process:", "state:", "blocked", "startup"):
        assert word in tags
    assert "a;b\n\ufffd" in pprof(file, "-raw")


def test_folded_stacks_agree_with_pprof_whatever_the_names(trainprof, run):
    lines = export(trainprof, run, "s.folded").read_text(encoding="utf-8").splitlines()
    by_phase = Counter()
    for line in lines:
        stack, microseconds = re.fullmatch(r"(.*\D) (\d+)", line).groups()
        phase, process, *frames = stack.split(";")
        assert process == "rank"
        assert all(re.fullmatch(r".* \(.*\)|\[.*\]", frame) for frame in frames), line
        by_phase[phase] += int(microseconds)
    assert [line for line in lines if r";x\x3by 1\x0az (a\x3bb\x0a" in line]
    in_data = flat(export(trainprof, run, "s.pprof"), "-tagfocus=phase=data")
    assert by_phase["data"] == pytest.approx(sum(in_data.values()), abs=len(lines))

    chosen = export(trainprof, run, "s.folded", "--ranks=1", "--steps=2-14").read_text()
    assert "second (job.py:3)" in chosen
    assert not re.search(r"first \(|x3by|^startup|^shutdown", chosen, re.M)
    for name in ("s.pprof", "s.folded") * 2:  # an earlier export within the run is replaced
        export(trainprof, run, run / name)


def test_an_input_without_samples_is_refused_with_the_reason(trainprof):
    def refusal(path):
        result = trainprof("export", path, "-o", "s.pprof")
        assert (result.returncode, result.stdout) == (2, "")
        assert not (trainprof.folder / "s.pprof").exists()
        return prose(result.stderr)

    assert "Record the job again" in refusal(ROOT / "tests" / "runs" / "format-1")
    event = {"ph": "X", "cat": "cpu_op", "name": "mm", "pid": 1, "tid": 1, "ts": 1, "dur": 1}
    trace = {"schemaVersion": 1, "traceEvents": [event]}
    (trainprof.folder / "trace.json").write_text(json.dumps(trace))
    assert "the input is traces" in refusal("trace.json")
    trainprof("run", "-o", "native", "--", RANK, "train:3")
    assert "ran no Python" in refusal("native")
    job = [sys.executable, "-c", "import trainprof; trainprof.step()"]
    trainprof("run", "-o", "off", "--sample-rate=0", "--", *job)
    assert "--sample-rate 0" in refusal("off")
