"""The run folder, the report in its forms, and refusals before the job starts."""

import json
import statistics

import pytest
from harness import RANK, ROOT, findings, prose


def test_the_demo_names_its_slow_rank(trainprof):
    result = trainprof("demo", "-o", trainprof.out)
    finding = trainprof.summary()["findings"][0]
    assert result.returncode == 0
    assert (finding["kind"], finding["ranks"], finding["cause"]) == ("straggler", [2], "data")
    assert 0 < finding["lost_share"] < 1
    assert finding["message"] in prose(result.stdout)
    assert trainprof.summary()["throughput"]["tokens_per_second"] > 0


def test_the_run_holds_each_ranks_entry_and_their_aggregate(trainprof):
    script = ["steps:8:10:1", "2@ranges:work:5"]
    result = trainprof.run("--step-range=step", "--nproc-per-node=3", RANK, *script)
    summary = trainprof.summary()
    files = sorted((trainprof.out / "telemetry").iterdir())
    assert [file.name for file in files] == ["rank-0.json", "rank-1.json", "rank-2.json"]
    assert [json.loads(file.read_text()) for file in files] == summary["ranks"]

    means = [rank["steps"]["mean"] for rank in summary["ranks"]]
    across = summary["cross_rank"]["steps"]["mean"]
    assert across["median"] == statistics.median(means)
    assert across["std_dev"] == pytest.approx(statistics.stdev(means))
    assert across["max_index"] == means.index(max(means))
    assert summary["cross_rank"]["ranges"]["work"]["count"]["max_index"] == 2
    assert summary["ranks"][0]["phases"]["comm_wait"] is None

    assert result.stdout == ""
    assert trainprof("report", trainprof.out).stdout == result.stderr.lstrip("\n")
    assert (
        trainprof("report", trainprof.out, "--json").stdout
        == (trainprof.out / "summary.json").read_text()
    )
    assert trainprof.report(trainprof.out / "run.json") == summary


def test_the_summary_of_many_ranks_fits_one_screen(trainprof):
    script = ["steps:12:1", "37@steps:1:1", "ranges:" + "long name " * 30 + ":1"]
    result = trainprof.run("--step-range=step", "--nproc-per-node=64", RANK, *script)
    lines = [line for line in result.stderr.splitlines() if not line.startswith("Report:")]
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert "64 of 64 ranks recorded, no events dropped" in result.stderr


def test_range_names_cannot_drive_the_terminal_or_break_the_json(trainprof):
    name = '\x1b[2J"\udcff'
    result = trainprof.run(RANK, f"ranges:{name}:1", f"push:{name}", "kill")
    assert "\x1b" not in result.stderr
    assert result.stderr.count('\\x1b[2J"\\xff') == 2
    assert list(trainprof.summary()["ranks"][0]["ranges"]) == ['\x1b[2J"\ufffd']


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("–-session-new=x", "en dash"),
        ("--sesion x", 'did you mean "--session"'),
        ("--session a/b", "--session: expected a name"),
        ("--session", "--session needs a value"),
        ("--nproc-per-node 0", "--nproc-per-node: expected a whole number from 1"),
        ("--nproc-per-node 2 --node-rank 1", "--node-rank 1 needs --nnodes of at least 2"),
        ("--max-detail lots", "such as 500M"),
        ("--force-overwrite=maybe", "expected true or false"),
        ("-o /dev/null/run", "cannot create the run /dev/null/run"),
    ],
)
def test_a_bad_option_is_refused_before_the_job_starts(trainprof, options, message):
    result = trainprof("run", *options.split(), "--", "touch", "started")
    assert (result.returncode, result.stdout) == (125, "")
    assert message in result.stderr
    assert list(trainprof.folder.iterdir()) == []


def test_an_existing_run_is_refused_and_overwriting_spares_the_users_files(trainprof):
    trainprof.run("--nproc-per-node=2", RANK, "steps:1:1")
    theirs = [trainprof.out / "notes.txt", trainprof.out / "telemetry" / "rank-best.json"]
    for file in theirs:
        file.write_text("mine")
    for options in ([], ["--force-overwrite", "false"]):
        refused = trainprof.run(*options, "touch", "started")
        assert (refused.returncode, "--force-overwrite" in refused.stderr) == (125, True)
    assert not (trainprof.folder / "started").exists()

    assert trainprof.run("--force-overwrite", "true", RANK, "steps:1:1").returncode == 0
    assert len(trainprof.report()["ranks"]) == 1
    assert not (trainprof.out / "telemetry" / "rank-1.json").exists()
    assert [file.read_text() for file in theirs] == ["mine", "mine"]


def test_another_programs_summary_is_never_overwritten(trainprof):
    trainprof.out.mkdir()
    (trainprof.out / "summary.json").write_text("mine")
    assert trainprof.run("-f", "--", "true").returncode == 125
    assert (trainprof.out / "summary.json").read_text() == "mine"


def test_a_summary_that_the_job_writes_is_kept(trainprof):
    for script in ("echo mine > run/summary.json", "true"):
        trainprof.run("-f", "sh", "-c", script)
        assert json.loads((trainprof.out / "trainprof-summary.json").read_text())["job"]
        assert (trainprof.out / "summary.json").read_text() == "mine\n"


def test_a_dry_run_prints_the_settings_and_starts_nothing(trainprof):
    result = trainprof("run", "--dry-run", "--session=s", "--max-detail=1M", "touch", "4")
    lines = result.stdout.splitlines()
    assert {'command: ["touch", "4"]', 'output: "trainprof-runs/s"', "max_detail: 1048576"} < {
        *lines
    }
    assert list(trainprof.folder.iterdir()) == []


@pytest.mark.parametrize(("path", "message"), [("absent", "No such file"), (".", "is not a run")])
def test_report_says_why_a_path_is_no_run(trainprof, path, message):
    result = trainprof("report", path, "--json")
    assert (result.returncode, result.stdout, message in result.stderr) == (2, "", True)


def assert_holds(found, expected):
    """Later versions may add keys, and reword sentences."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"message", "advice", "notes"}:
            assert_holds(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("run", sorted((ROOT / "tests" / "runs").iterdir()), ids=lambda r: r.name)
def test_a_stored_run_of_each_format_opens_whole(trainprof, run):
    report = trainprof.report(run)
    stored = json.loads((run / "summary.json").read_text())
    # Later versions may find more, and estimate its cost better.
    [finding] = stored.pop("findings")
    assert_holds(report, stored)
    [straggler] = findings(report, "straggler")
    assert straggler["lost_share"] == pytest.approx(finding.pop("lost_share"), abs=0.1)
    assert_holds(straggler, finding)
    assert straggler["ranks"] == [2]
