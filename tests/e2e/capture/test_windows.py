"""A capture covers what was asked, on the ranks that were asked, and nothing else."""

import csv
import json
import socket
import sys

import pytest
from harness import (
    RANK,
    SH_RANK,
    TIMEOUT,
    count,
    findings,
    prose,
    tool,
    wait_until,
    with_gloo_ending,
)

STEPS = ["--step-range", "step"]
MANUAL = ["--capture-range", "manual"]


def record(trainprof, options, *script, ranks=2):
    result = trainprof.run("--nproc-per-node", ranks, *options, "--", RANK, *script)
    assert result.returncode == 0, result.stderr
    return trainprof.summary()


def windows(summary):
    return [(c["id"], c["first_step"], c["last_step"]) for c in summary["captures"]]


def work(summary):
    return [rank["ranges"].get("work", {"count": 0})["count"] for rank in summary["ranks"]]


def test_step_windows_are_exact_on_ranks_of_any_speed(trainprof):
    script = ["1@sleep:200", "steps:20:100"]
    summary = record(trainprof, [*STEPS, "--steps", "1-1,5-7,8-9,20-20"], *script, ranks=3)
    assert windows(summary) == [(1, 1, 1), (2, 5, 7), (3, 8, 9), (4, 20, 20)]
    assert work(summary) == [700] * 3
    assert [rank["steps"]["count"] for rank in summary["ranks"]] == [20] * 3
    second = summary["captures"][1]
    assert [(rank["events"], rank["complete"]) for rank in second["ranks"]] == [(303, True)] * 3
    assert (second["partial_steps"], second["closed_by"], summary["notes"]) == ([], "steps", [])


def test_a_window_holds_both_optimizers_of_its_own_steps(trainprof):
    [rank] = record(trainprof, ["--steps", "4-5"], "updates:8:2", ranks=1)["ranks"]
    assert (count(rank, "optimizer 1"), count(rank, "optimizer 2")) == (2, 2)
    assert rank["ranges"]["optimizer 2"]["count"] + rank["steps"]["count"] == 10


def test_a_call_in_one_rank_gives_the_same_steps_to_a_rank_that_is_behind(trainprof):
    calls = ["0@steps:4:10", "0@start", "0@steps:2:10", "0@stop", "0@steps:2:10"]
    calls += ["0@start", "0@steps:1:10", "0@stop", "0@steps:3:10"]
    job = trainprof.start(
        *STEPS, *MANUAL, "--nproc-per-node=2", RANK, *calls, "pause:go", "1@steps:12:10"
    )
    trainprof.paused("go", 2)
    trainprof.finish(job)
    summary = trainprof.summary()
    assert windows(summary) == [(1, 5, 6), (2, 9, 9)]
    assert work(summary) == [30, 30]


def test_a_call_moves_to_steps_that_a_rank_ahead_can_still_give_whole(trainprof):
    script = ["1@steps:6:10", "1@ranges:work:1", "pause:go", "0@steps:2:10", "0@start"]
    script += ["0@steps:3:10", "0@stop", "pause:more", "0@steps:9:10", "1@steps:8:10"]
    job = trainprof.start(*STEPS, *MANUAL, "--nproc-per-node=2", RANK, *script)
    trainprof.paused("go", 2)
    trainprof.resume("go")
    trainprof.paused("more", 2)
    trainprof.finish(job, "more")
    summary = trainprof.summary()
    assert (windows(summary), work(summary)) == ([(1, 8, 10)], [30, 30])


def test_calls_in_every_rank_make_one_capture_each_time(trainprof):
    script = ["start", "steps:2:10", "stop", "steps:3:10"] * 3
    summary = record(trainprof, [*STEPS, *MANUAL], "steps:1:10", *script, ranks=4)
    assert windows(summary) == [(1, 2, 3), (2, 7, 8), (3, 12, 13)]
    assert work(summary) == [60] * 4


@pytest.mark.parametrize("steps", [[], STEPS])
@pytest.mark.parametrize(
    ("end", "captures", "ranges"),
    [(None, 1, 2), ("stop", 1, 2), ("none", 1, 12), ("repeat", 4, 8), ("repeat:3", 3, 6)],
)
def test_an_nvtx_trigger_ends_as_in_nsys(trainprof, steps, end, captures, ranges):
    options = [*steps, "--capture-range=nvtx", "--nvtx-capture", "profile"]
    options += ["--capture-range-end", end] if end else []
    script = ["steps:1:10", *["push:profile", "steps:2:10", "pop", "steps:1:10"] * 4]
    summary = record(trainprof, options, *script, ranks=1)
    assert (len(summary["captures"]), work(summary)) == (captures, [10 * ranges])
    assert count(summary["ranks"][0], "profile") == (4 if end == "none" else captures)


def test_without_steps_each_rank_captures_its_own_ranges(trainprof):
    script = ["push:profile", "ranges:work:7", "pop", "ranges:outside:1"] * 3
    options = ["--nvtx-capture=profile", "--capture-range-end=repeat:2"]
    summary = record(trainprof, options, "2@sleep:100", *script, ranks=3)
    events = [[rank["events"] for rank in capture["ranks"]] for capture in summary["captures"]]
    assert events == [[8] * 3] * 2


def test_a_trigger_within_a_step_is_recorded_and_that_step_marked(trainprof):
    script = ["steps:2:1", "ranges:before:1", "push:eval", "ranges:inside:5", "pop", "steps:4:1"]
    summary = record(trainprof, [*STEPS, "--nvtx-capture", "eval"], *script, ranks=1)
    ranges = summary["ranks"][0]["ranges"]
    assert (ranges["inside"]["count"], "before" in ranges) == (5, False)
    assert (windows(summary), summary["captures"][0]["partial_steps"]) == ([(1, 4, 4)], [3])


@pytest.mark.parametrize(("end", "captures"), [("stop-shutdown", 1), ("repeat-shutdown:2", 2)])
def test_shutdown_waits_for_the_slowest_rank_and_then_ends_the_job(trainprof, end, captures):
    script = [
        "steps:1:10",
        "1@sleep:300",
        *["push:profile", "steps:1:10", "pop"] * 2,
        "pause:never",
    ]
    options = [*STEPS, "--nvtx-capture=profile", "--capture-range-end", end, "--nproc-per-node=2"]
    assert trainprof.run(*options, RANK, *script).returncode == 143
    summary = trainprof.summary()
    assert (work(summary), findings(summary, "crash")) == ([10 * captures] * 2, [])


def test_start_and_stop_by_hand_repeat_and_mark_partial_steps(trainprof):
    script = [word for tag in "abcd" for word in ("steps:3:10", f"pause:{tag}")]
    job = trainprof.start(*STEPS, *MANUAL, "--nproc-per-node=2", RANK, *script, "steps:3:10")
    for tag, verb in zip("abcd", ["start", "stop", "start", "stop"], strict=True):
        trainprof.paused(tag, 2)
        assert trainprof(verb).returncode == 0
        if verb == "start":
            again = trainprof("start")
            assert (again.returncode, "is still open" in again.stderr) == (2, True)
        trainprof.resume(tag)
    trainprof.finish(job)
    message = trainprof.full_text()
    summary = trainprof.summary()
    assert (windows(summary), work(summary)) == ([(1, 4, 6), (2, 10, 12)], [60, 60])
    assert [capture["partial_steps"] for capture in summary["captures"]] == [[4, 7], [10, 13]]
    assert "Capture 2: 66 events in steps 10-12 (partial: 10,13) on ranks 0-1." in message


def test_start_takes_whole_steps_and_ranks_of_its_own(trainprof):
    script = ["steps:3:10", "1@steps:2:10", "pause:go", "steps:9:10"]
    job = trainprof.start(*STEPS, *MANUAL, "--nproc-per-node=3", RANK, *script)
    trainprof.paused("go", 3)
    for options, message in [
        ("--ranks=3", "beyond the world size"),
        ("--backend=nsys", "when the job starts"),
    ]:
        refused = trainprof("start", options)
        assert (refused.returncode, message in refused.stderr) == (2, True)
    assert trainprof("start", "--steps", 4, "--ranks", "0-1").returncode == 0
    trainprof.finish(job)
    summary = trainprof.summary()
    assert (windows(summary), work(summary)) == ([(1, 6, 9)], [40, 40, 0])


def test_a_delay_and_a_duration_bound_the_capture_and_the_job_goes_on(trainprof):
    job = trainprof.start("--delay=300ms", "--duration=200ms", RANK, "pause:go", "ranges:after:1")

    def captures():
        return (trainprof.out / "run.json").exists() and trainprof.report()["captures"]

    wait_until(lambda: captures() and captures()[0]["closed_by"], "the capture has come and gone")
    trainprof.finish(job)
    [capture] = json.loads((trainprof.out / "run.json").read_text())["captures"]
    assert (capture["opened_by"], capture["closed_by"]) == ("delay", "duration")
    assert capture["end_ns"] - capture["begin_ns"] >= 200e6
    assert (job.returncode, trainprof.summary()["ranks"][0]["ranges"]) == (0, {})


def test_a_timed_capture_holds_what_happens_during_it(trainprof):
    script = ["ranges:before:1", "pause:open", "ranges:work:9", "pause:go"]
    job = trainprof.start(*MANUAL, RANK, *script)
    trainprof.paused("open")
    assert "for 600 s" in trainprof("start", "--duration", "10m").stdout
    trainprof.resume("open")
    trainprof.finish(job)
    assert list(trainprof.summary()["ranks"][0]["ranges"]) == ["work"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*STEPS, "--steps", "100-102"], "steps 100-102 never began: the job made 10 steps"),
        ([*STEPS, "--steps", "11-12"], "steps 11-12 never began"),
        (["--steps", "3-4"], "the job made no step; for NVTX programs, give --step-range"),
        (["--nvtx-capture", "wrok"], 'named "wrok". Seen instead: "step", "work". Did you mean'),
        (["--delay", "1000"], "its delay is 1000 s, and the job ended after"),
        (MANUAL, "nobody ran trainprof start"),
    ],
)
def test_a_trigger_that_never_fired_is_reported_with_what_was_seen(trainprof, options, message):
    result = trainprof.run(*options, RANK, "steps:10:5")
    summary = trainprof.summary()
    assert (result.returncode, summary["captures"], work(summary)) == (0, [], [0])
    assert message in prose(result.stderr)


def test_a_timer_is_not_suggested_as_the_range_of_its_own_name(trainprof):
    script = "import trainprof\nwith trainprof.timer('update'): pass"
    said = prose(trainprof.run("--nvtx-capture=update", sys.executable, "-c", script).stderr)
    assert "a timer, counter or mark does not count" in said and "Did you mean" not in said


def test_a_window_that_is_stopped_before_its_first_step_says_so(trainprof):
    job = trainprof.start(*STEPS, *MANUAL, RANK, "steps:3:5", "ranges:work:1", "pause:go")
    trainprof.paused("go", 1)
    assert " none " in trainprof("sessions").stdout
    trainprof("start", "--steps=5")
    trainprof("stop")
    trainprof.finish(job)
    summary = trainprof.summary()
    assert summary["captures"] == []
    assert summary["notes"] == ["Capture 1 was stopped before its first step."]


@pytest.mark.parametrize(
    "words",
    [
        ["--ranks=0,4", "--nproc-per-node=2", "true"],
        ["--tp=3", "--", "torchrun", "--nproc-per-node=2", "train.py"],
    ],
)
def test_a_dry_run_refuses_what_does_not_fit_the_job(trainprof, words):
    dry, real = trainprof.run("--dry-run", *words), trainprof.run(*words)
    assert (dry.returncode, dry.stderr) == (125, real.stderr)


def test_a_window_that_the_job_cuts_short_says_so(trainprof):
    summary = record(trainprof, [*STEPS, "--steps", "9-12"], "steps:10:5")
    assert (windows(summary), work(summary)) == ([(1, 9, 10)], [10, 10])
    assert summary["notes"] == ["Capture 1 was to cover steps 9-12, but the job made 10 steps."]


@pytest.mark.parametrize("window", [["--steps", "2-3"], ["--nvtx-capture", "step"]])
def test_a_finished_capture_stays_with_its_attempt_and_takes_nothing_of_the_next(trainprof, window):
    script = f"{SH_RANK} steps:7:10 pause:go; {SH_RANK} steps:20:10"
    job = trainprof.start(*STEPS, *window, "--nproc-per-node=3", "sh", "-c", script)
    trainprof.paused("go", 3)
    trainprof("status")
    trainprof.finish(job)
    summary = trainprof.summary()
    [capture] = summary["captures"]
    steps = 2 if "--steps" in window else 1
    assert (capture["attempt"], summary["job"]["attempt"]) == (1, 2)
    assert work(summary) == [10 * steps] * 3
    assert [rank["events"] for rank in capture["ranks"]] == [11 * steps] * 3


def test_ranks_that_all_die_within_a_window_are_incomplete_and_their_step_partial(trainprof):
    trainprof.run(*STEPS, "--steps=3-9", RANK, "steps:4:5", "ranges:work:1", "kill")
    [rank] = trainprof.summary()["captures"][0]["ranks"]
    assert (rank["last_step"], rank["partial_steps"], rank["complete"]) == (4, [5], False)


def test_a_shutdown_does_not_hide_the_crash_that_let_the_window_close(trainprof):
    script = f"{SH_RANK} steps:3:1 1@kill steps:5:1 pause:never; true"
    options = ["--steps=3-5", "--capture-range-end=stop-shutdown", "--nproc-per-node=2"]
    result = trainprof.run(*STEPS, *options, "sh", "-c", script)
    assert findings(trainprof.summary(), "crash")[0]["ranks"] == [1]
    assert "applies to ranges" not in result.stderr


def test_start_waits_its_turn_behind_planned_windows(trainprof):
    job = trainprof.start(*STEPS, "--steps=5-6", RANK, "steps:2:1", "pause:go")
    trainprof.paused("go")
    assert "planned from step 5" in trainprof("start").stderr
    trainprof.finish(job)


def test_a_rank_that_dies_within_a_window_is_incomplete(trainprof):
    script = ["steps:3:5", "0@steps:5:5", "pause:go", "1@kill"]
    job = trainprof.start(*STEPS, "--steps=3-4", "--nproc-per-node=2", RANK, *script)
    trainprof.paused("go", 2)
    trainprof.finish(job)
    shares = trainprof.summary()["captures"][0]["ranks"]
    assert [(rank["events"], rank["complete"]) for rank in shares] == [(12, True), (6, False)]


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("--ranks 0,5-6", [0, 5, 6]),
        ("--one-per-stage --pp 4", [0, 2, 4, 6]),
        ("--one-per-stage --pp 2 --ranks 1", [0, 1, 4]),
        ("--one-per-stage --pp 2 --tp 2 --rank-order tp-cp-ep-pp-dp", [0, 2]),
    ],
)
def test_chosen_ranks_capture_and_all_keep_their_telemetry(trainprof, options, chosen):
    summary = record(trainprof, [*STEPS, *options.split()], "steps:4:10", "timers:2", ranks=8)
    assert work(summary) == [40 if rank in chosen else 0 for rank in range(8)]
    assert [rank["rank"] for rank in summary["captures"][0]["ranks"]] == chosen
    assert {(r["steps"]["count"], r["timers"]["timer"]["count"]) for r in summary["ranks"]} == {
        (4, 2)
    }


def test_a_rank_beyond_the_world_size_is_an_error(trainprof):
    early = trainprof.run("--ranks", "1,4", "--nproc-per-node", 4, "touch", "started")
    assert (early.returncode, "rank 4 is beyond the world size" in early.stderr) == (125, True)
    assert list(trainprof.folder.iterdir()) == []
    late = trainprof.run("--ranks", 4, RANK, "name-rank:0:2", "ranges:work:1")
    assert (late.returncode, "rank 4 is beyond the world size" in prose(late.stderr)) == (0, True)


def test_stop_passes_over_ranks_that_were_not_chosen(trainprof):
    job = trainprof.start("--ranks=1", "--nproc-per-node=2", RANK, "steps:1:1", "pause:go")
    trainprof.paused("go", 2)
    result = trainprof("stop")
    assert (result.returncode, "rank 0: not chosen" in result.stdout) == (0, True)
    trainprof.finish(job)


def test_nic_metrics_count_the_bytes_that_pass_during_the_capture(trainprof):
    job = trainprof.start("--nic-metrics", "true", RANK, "steps:1:1", "pause:go")
    samples = trainprof.out / "capture-1" / f"{socket.gethostname()}.nic.csv"
    wait_until(samples.exists, "sampling has begun")
    with socket.socket(type=socket.SOCK_DGRAM) as loopback:
        loopback.bind(("127.0.0.1", 0))
        for _ in range(100):
            loopback.sendto(bytes(10_000), loopback.getsockname())
    trainprof.finish(job)
    sent = trainprof.summary()["captures"][0]["network"]["lo"]["sent_bytes"]
    rows = [row for row in csv.DictReader(samples.read_text().splitlines()) if row["port"] == "lo"]
    assert int(rows[-1]["sent_bytes"]) == sent >= 1_000_000
    assert trainprof.run("-f", "--", "true").returncode == 0
    assert not samples.parent.exists()


def test_a_call_in_one_pytorch_rank_captures_the_same_phases_on_all(trainprof):
    script = """
import torch, trainprof
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(1, 13):
    if torch.distributed.get_rank() == 0 and step in (5, 8):
        (trainprof.start_capture if step == 5 else trainprof.stop_capture)()
    model(torch.ones(4)).sum().backward()
    optimizer.step()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""
    (trainprof.folder / "train.py").write_text(with_gloo_ending(script))
    job = trainprof.start(
        *MANUAL, "--", tool("torchrun"), "--standalone", "--nproc-per-node=2", "train.py"
    )
    assert job.communicate(timeout=TIMEOUT) and job.returncode == 0
    [capture] = trainprof.summary()["captures"]
    first, second = ({**rank, "rank": None} for rank in capture["ranks"])
    assert first == second
    assert (first["complete"], first["events"] > 0, capture["partial_steps"]) == (True, True, [])
    assert capture["first_step"] in (5, 6)
    assert capture["last_step"] - capture["first_step"] in (2, 3)
