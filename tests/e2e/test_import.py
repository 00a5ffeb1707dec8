"""report on Kineto traces: whose they are, and what is wrong with them."""

import gzip
import json
import os
import pty
import resource
import subprocess

import pytest
from harness import count, findings, prose, shared_file

EPOCH_US = 1_750_000_000_000_000


def event(category, name, time, duration, pid=50):
    fields = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": pid}
    return {**fields, "ts": time, "dur": duration, "args": {"stream": 7}}


def trace(rank=None, world=4, steps=(1, 2, 3), start=EPOCH_US, pid=None, slow=False):
    """Steps of 100 ms with a kernel each. The header comes last, as it does in some versions."""
    pid = pid or 50 + (rank or 0)
    data = 61_000 if slow else 1_000
    events = []
    for index, step in enumerate(steps):
        at = start + index * 100_000
        events += [
            event("user_annotation", f"ProfilerStep#{step}", at, 100_000, pid),
            event("user_annotation", "enumerate(DataLoader)#Iter.__next__", at, data, pid),
            event("user_annotation", "gloo:all_reduce", at + data + 30_000, 69_000 - data, pid),
            event("kernel", "gemm", at + data, 100, 0),
        ]
    header = {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": world}}
    return json.dumps({"traceEvents": events, **header}, indent=1).encode()


def save(trainprof, **files):
    folder = trainprof.folder / "traces"
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return "traces"


def report(trainprof, **files):
    return trainprof.report(save(trainprof, **files))


def step_counts(result):
    return {rank["rank"]: rank["steps"]["count"] for rank in result["ranks"] if rank["steps"]}


def refusal(trainprof, *paths):
    result = trainprof("report", *paths, "--json")
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    return prose(result.stderr)


def has_note(result, *parts):
    return any(all(part in note for part in parts) for note in result["notes"])


def test_the_outside_traces_have_their_ranks_steps_and_gpu_events(trainprof):
    expected = json.loads(shared_file("data/expected-gpu.json").read_text())
    for name, ranks in expected.items():
        path = shared_file(f"data/{name}")
        if path.suffix == ".gz" and path.stat().st_size > 1_000_000:
            continue
        found = trainprof.report(path)["ranks"]
        for wanted in ranks:
            rank = found[wanted["rank"] or 0]
            assert (rank["steps"] or {"count": 0})["count"] == wanted.get("step_count", 0), name
            assert (rank["gpu"] or {}).get("events") == (wanted["gpu"] or {}).get("events"), name


def test_a_trace_reads_the_same_however_it_was_saved(trainprof):
    text = trace(0)
    clean = report(trainprof, a=text)
    assert (step_counts(clean), clean["notes"]) == ({0: 3}, [])
    for saved in (
        gzip.compress(text),
        gzip.compress(text[:500]) + gzip.compress(text[500:]),
        b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n",
        json.dumps(json.loads(text, parse_int=float)).encode(),
        json.dumps(json.loads(text), sort_keys=True, separators=(",", ":")).encode(),
    ):
        assert report(trainprof, a=saved) == clean


@pytest.mark.parametrize("first", [0, 500_000])
def test_a_rank_that_loads_data_slowly_is_named(trainprof, first):
    steps = range(first, first + 30)
    files = {name: trace(r, steps=steps, slow=r == 2) for r, name in enumerate("dbac")}
    result = report(trainprof, **files)
    assert [(f["ranks"], f["cause"]) for f in findings(result, "straggler")] == [([2], "data")]
    assert step_counts(result) == dict.fromkeys(range(4), 30)
    assert result["captures"][0]["first_step"] == first


def test_absent_ranks_are_listed_as_a_range(trainprof):
    result = report(trainprof, **{f"r{rank}": trace(rank, world=8) for rank in range(4, 8)})
    assert findings(result, "missing_rank")[0]["ranks"] == [0, 1, 2, 3]
    assert "Ranks 0-3 " in trainprof("report", "traces").stdout


def test_files_without_a_rank_stay_apart(trainprof):
    assert step_counts(report(trainprof, b=trace(pid=7))) == {0: 3}
    result = report(trainprof, a=trace(pid=8, steps=[1]))
    assert step_counts(result) == {0: 3, 1: 1}
    assert has_note(result, "traces/a names no rank", "rank 1")


def test_a_copy_counts_once_and_a_later_cycle_is_a_second_capture(trainprof):
    later = trace(0, steps=[8, 9], start=EPOCH_US + 10**9)
    result = report(trainprof, a=trace(0), b=gzip.compress(trace(0)), c=later)
    assert has_note(result, "traces/b is a duplicate of traces/a")
    assert (step_counts(result), count(result["ranks"][0], "gloo:all_reduce")) == ({0: 5}, 5)
    assert [(c["first_step"], c["last_step"]) for c in result["captures"]] == [(1, 3), (8, 9)]


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (trace(0, pid=9), "both claim to be rank 0"),
        (trace(0, start=EPOCH_US + 10**9), "both claim to be rank 0"),
        (trace(1, world=8), "world sizes 4 and 8"),
        (trace(1, start=EPOCH_US + 10**12), "11 days apart"),
        (trace(), "only the first names its rank"),
    ],
    ids=range(5),
)
def test_files_of_different_jobs_are_refused_by_name(trainprof, other, reason):
    message = refusal(trainprof, save(trainprof, a=trace(0), b=other))
    assert "traces/a and traces/b" in message
    assert reason in message


def test_clocks_that_disagree_by_seconds_pass_and_by_minutes_are_noted(trainprof):
    assert report(trainprof, a=trace(0), b=trace(1, start=EPOCH_US + 5 * 10**6))["notes"] == []
    assert has_note(report(trainprof, b=trace(1, start=EPOCH_US + 10**9)), "different jobs")


def test_cut_and_damaged_ranks_keep_their_intact_events_and_spare_the_others(trainprof):
    whole = report(trainprof, rank0=trace(0, world=5))["ranks"][0]
    packed = gzip.compress(trace(3, world=5, steps=range(1, 201)))
    holed = bytearray(trace(2, world=5))
    hole = holed.index(b"gloo")
    holed[hole : hole + 20] = bytes(20)
    save(trainprof, rank2=holed, rank3=packed[: len(packed) // 2], rank4=b"")
    named = trainprof("report", *(f"traces/rank{rank}" for rank in (0, 2, 3, 4)), "--json")
    result = json.loads(named.stdout)
    assert result["ranks"][0] == whole
    assert (step_counts(result)[2], count(result["ranks"][2], "gloo:all_reduce")) == (3, 2)
    assert 50 < step_counts(result)[3] < 200
    assert has_note(result, "rank2 is damaged in 1 place")
    assert has_note(result, "rank3 is cut short")
    assert has_note(result, "rank4", "is empty")
    assert [rank["complete"] for rank in result["captures"][0]["ranks"]] == [True, False, False]


def test_a_wrong_checksum_is_reported(trainprof):
    packed = bytearray(gzip.compress(trace(0)))
    packed[-6] ^= 1
    assert has_note(report(trainprof, a=packed), "checksum")


def test_the_invalid_json_of_pytorch_is_read_with_a_count_of_repairs(trainprof):
    text = trace(0).replace(b"gemm", b"ge\x01mm\xff", 1)
    text = text.replace(b'"stream"', b'"Process Group Description": , "stream"', 1)
    result = report(trainprof, a=text)
    assert has_note(result, "3 repairs")
    assert {kernel["name"] for kernel in result["ranks"][0]["kernels"]} == {
        "gemm",
        "ge\x01mm\ufffd",
    }
    assert "\x01" not in trainprof("report", "traces").stdout


@pytest.mark.parametrize(
    "content",
    [b'{"nodes": []}', b"[1, 2]", b"text", b'{"writtenBy":"trainprof export","traceEvents":[]}'],
)
def test_another_file_is_refused_when_named_and_passed_over_in_a_folder(trainprof, content):
    result = report(trainprof, a=trace(0), other=content)
    assert (step_counts(result), has_note(result, "traces/other is not a trace")) == ({0: 3}, True)
    message = refusal(trainprof, "traces/a", "traces/other")
    assert "traces/other is not a trace" in message
    assert "expected" in message


@pytest.mark.parametrize(
    ("filler", "limit"),
    [
        (lambda: b"[" * 100 + b"]" * 100, "64 levels"),
        (lambda: b"[" * 1_000_000, "64 levels"),
        (lambda: b'"' + b"x" * (17 << 20) + b'"', "16 MiB"),
    ],
    ids=range(3),
)
def test_an_event_past_a_limit_is_refused(trainprof, filler, limit):
    save(trainprof, a=trace(0).replace(b'"stream": 7', b'"x": ' + filler(), 1))
    assert limit in refusal(trainprof, "traces/a").replace(".0", "")


def test_a_gzip_bomb_is_refused(trainprof):
    member = gzip.compress(b" " * (8 << 20) + b"{},")
    save(trainprof, a=gzip.compress(b'{"traceEvents": [') + member * 1000)
    assert "800 times" in refusal(trainprof, "traces/a")


@pytest.mark.slow
def test_a_gigabyte_is_read_in_little_memory_with_progress_on_a_terminal(trainprof):
    step = json.dumps(json.loads(trace(0, steps=range(2000)))["traceEvents"], indent=8)[1:-1]
    step = step.replace("ProfilerStep#", "part ")
    copies = 10**9 // len(step)
    parts = [b'{"traceEvents": [', step.encode() + b",", step.encode() + b"]}"]
    first, middle, last = (gzip.compress(part, 1) for part in parts)
    save(trainprof, a=first + middle * copies + last)

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    screen, terminal = pty.openpty()
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "preexec_fn": limit_memory}
    result = trainprof("report", "traces", "--json", **options)
    assert json.loads(result.stdout)["ranks"][0]["gpu"]["events"] == (copies + 1) * 2000
    assert b"Reading traces" in os.read(screen, 100)
    os.close(screen)
    os.close(terminal)
