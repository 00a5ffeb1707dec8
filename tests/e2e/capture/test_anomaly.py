"""--capture-range anomaly: the timeline of a step that has already gone wrong."""

import json

from harness import RANK, count, prose, wait_until

# A busy machine can make a slow step of its own, but not one of so many milliseconds.
NORMAL = "steps:8:2:150"


def options(script, *more):
    flags = ["-c", "anomaly", "--step-range", "step", "--nproc-per-node", 2]
    return [*flags, *more, "--", RANK, *script.split()]


def spans(report):
    return [
        (each["closed_by"], each["first_step"], each["last_step"]) for each in report["captures"]
    ]


def test_a_slow_step_on_one_rank_is_stored_on_all_with_normal_ones_beside_it(trainprof):
    script = f"{NORMAL} 0@steps:1:2:150 1@steps:1:2:1500 steps:3:2:150"
    trainprof.run(*options(script))

    report = trainprof.summary()
    assert spans(report) == [("slow_step", 7, 10)]
    assert "Step 9 took 1.5" in trainprof.full_text()
    assert [(count(rank, "step"), count(rank, "work")) for rank in report["ranks"]] == [(4, 8)] * 2
    assert report["ranks"][1]["ranges"]["step"]["max"] >= 1.5
    shares = [(rank["events"], rank["complete"]) for rank in report["captures"][0]["ranks"]]
    assert shares == [(12, True)] * 2
    assert [(rank["steps"]["count"], rank["dropped"]) for rank in report["ranks"]] == [(12, 0)] * 2
    assert trainprof.report()["captures"] == report["captures"]


def test_nothing_is_stored_of_a_job_without_anomalies(trainprof):
    trainprof.run(*options("steps:5:200000"))

    assert trainprof.summary()["captures"] == []
    assert "no step was unusually slow" in trainprof.full_text()
    assert sum(file.stat().st_size for file in (trainprof.out / "recording").iterdir()) < 20_000


def test_slow_steps_beyond_the_limit_are_counted_and_only_chosen_ranks_store(trainprof):
    script = f"{NORMAL} steps:1:2:600 steps:2:2:150 steps:1:2:1500"
    trainprof.run(*options(script, "--max-anomalies", 1, "--ranks", 1))

    report = trainprof.summary()
    assert spans(report) == [("slow_step", 7, 10)]
    assert [bool(rank["ranges"]) for rank in report["ranks"]] == [False, True]
    assert "1 further slow step had no capture" in " ".join(report["notes"])


def test_a_crash_stores_the_last_steps_and_the_unfinished_one(trainprof):
    job = trainprof.start(*options("steps:5:2 ranges:last:1 pause:a 1@kill pause:go"))
    trainprof.paused("a", 2)
    trainprof.finish(job, "a")

    report = trainprof.summary()
    assert spans(report) == [("crash", 4, 5)]
    assert [(count(rank, "work"), count(rank, "last")) for rank in report["ranks"]] == [(4, 1)] * 2


def test_a_hang_stores_the_last_steps_while_the_job_still_hangs(trainprof):
    job = trainprof.start(*options("steps:5:2 ranges:last:1 pause:go", "--hang-timeout", "2s"))
    trainprof.paused("go", 2)
    wait_until(lambda: json.loads(trainprof("status", "--json").stdout)["capture"], "it is stored")

    report = trainprof.report()
    assert spans(report) == [("hang", 4, 5)]
    assert [count(rank, "last") for rank in report["ranks"]] == [1, 1]
    trainprof.finish(job)


def test_stop_stores_the_last_steps_once_and_start_points_to_it(trainprof):
    job = trainprof.start(*options("steps:5:2 pause:go"))
    trainprof.paused("go", 2)

    assert "trainprof stop" in prose(trainprof("start").stderr)
    assert [trainprof("stop").returncode for _ in range(2)] == [0, 0]

    trainprof.finish(job)
    assert spans(trainprof.summary()) == [("stop", 4, 5)]
