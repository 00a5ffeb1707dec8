"""`trainprof topology`, modules, and the layout of a job."""

import json

import described
import pytest
from harness import RANK, prose, wait_until

MODULES = """
modules:
  vision: {ranks: 0-1, tp: 2}
  text:
    ranks: [2-3, 6, 7]
    cp: 2
    pp: 2
"""


def topology(trainprof, options):
    result = trainprof("topology", "--json", *options.split())
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def stages(report):
    return [rank["coordinates"]["pp"] for rank in report["ranks"]]


def capturing(report):
    return [rank["rank"] for rank in report["captures"][0]["ranks"]]


def test_the_grid_has_a_column_for_each_stage(trainprof):
    text = trainprof("topology", "--world-size", 8, "--tp", 2, "--pp", 2).stdout
    assert "      stage 0  stage 1\ndp 0  0-1      4-5\ndp 1  2-3      6-7\n" in text
    wide = trainprof("topology", "--world-size", 4096, "--tp", 8, "--pp", 64).stdout
    assert "stage 63" in wide
    assert max(map(len, wide.splitlines())) <= 80


def test_only_the_outer_chunks_are_first_and_last(trainprof):
    def roles(options):
        ranks = topology(trainprof, options)["ranks"]
        return [[(each["is_first"], each["is_last"]) for each in rank["chunks"]] for rank in ranks]

    neither = (False, False)
    assert roles("--world-size 1") == [[(True, True)]]
    assert roles("--world-size 3 --pp 3 --vpp 2") == [
        [(True, False), neither],
        [neither, neither],
        [neither, (False, True)],
    ]


@pytest.mark.parametrize(
    ("options", "arithmetic"),
    [
        ("--tp 2 --pp 3", "tp 2 x cp 1 x pp 3 = 6, which does not divide 8"),
        ("--tp 2 --dp 2", "tp 2 x cp 1 x pp 1 x dp 2 = 4, not 8"),
        ("--tp 2 --ep 8", "etp 2 x ep 8 x pp 1 = 16, which does not divide 8"),
        ("--tp 131072 --pp 131072 --cp 131072 --dp 131072", "not 8"),
    ],
)
def test_sizes_that_do_not_divide_the_world_are_refused(trainprof, options, arithmetic):
    for command, status in (
        (["topology", "--world-size", 8, *options.split()], 2),
        (["run", *options.split(), "--nproc-per-node", 8, "--dry-run", "true"], 125),
        (["run", *options.split(), "torchrun", "--nproc-per-node", 8, "absent.py"], 125),
    ):
        (trainprof.folder / "torchrun").touch(0o755)
        result = trainprof(*command, env={"PATH": str(trainprof.folder)})
        assert (result.returncode, result.stdout) == (status, "")
        assert arithmetic in result.stderr


def test_a_misfit_that_shows_only_after_launch_spares_the_job(trainprof):
    result = trainprof.run("--tp", 3, RANK, "updates:2:1", env={"RANK": "0", "WORLD_SIZE": "1"})
    assert result.returncode == 0
    assert "tp 3 x cp 1 x pp 1 = 3, which does not divide 1" in prose(result.stderr)
    assert trainprof.summary()["layout"] is None
    assert trainprof("report", trainprof.out, "--tp", 2).returncode == 2
    assert "Layout: dp 1" in trainprof.full_text("--tp", 1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_rank_learns_its_module_from_the_job_file(trainprof, line_end):
    text = "\ufeff" + (MODULES + "language_model: text\n").replace("\n", line_end)
    (trainprof.folder / "job.yaml").write_bytes(text.encode())
    ask = '"$TRAINPROF_PROGRAM" topology --json --world-size 8'
    answer = json.loads(trainprof.run("--config", "job.yaml", "sh", "-c", ask).stdout)
    assert answer == topology(trainprof, "--config job.yaml --world-size 8")
    ranks = answer["ranks"]
    assert [rank["language_model_cp"] for rank in ranks] == [None, None, 2, 2, None, None, 2, 2]
    assert [rank["rank"] for rank in ranks if rank["holds_language_model"]] == [2, 3, 6, 7]
    assert ranks[4]["coordinates"] is None
    assert answer["modules"][1]["groups"]["pp"] == [[2, 6], [3, 7]]
    assert answer["one_per_stage"] == [0, 2, 6]


def test_modules_survive_a_dry_run_and_need_not_name_a_language_model(trainprof):
    (trainprof.folder / "job.yaml").write_text(MODULES)
    printed = trainprof("run", "--config", "job.yaml", "--dry-run", "--", "true").stdout
    (trainprof.folder / "again.yaml").write_text(printed)
    answer = topology(trainprof, "--config again.yaml --world-size 8")
    assert answer == topology(trainprof, "--config job.yaml --world-size 8")
    assert {rank["holds_language_model"] for rank in answer["ranks"]} == {None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODULES + "language_model: txt", "names no module; the modules are vision, text"),
        (MODULES + "tp: 2", "give each module its own tp"),
        (MODULES.replace("cp: 2", "cp: 3"), "job.yaml:4: text: 4 ranks cannot form this layout"),
        (MODULES.replace("cp:", "cpp:"), 'job.yaml:6: unknown key "cpp"'),
        (MODULES.replace("ranks: 0-1,", ""), "job.yaml:3: vision: a module needs its ranks"),
        (MODULES.replace("0-1", "0-1,4-5"), "in brackets or quotes"),
        ("modules:\n  - name: a\n    ranks: 0-3", "as NAME: {ranks: 0-3, tp: 2}, not a list"),
        (MODULES.replace("0-1", "8-9"), 'module "vision": rank 9 is beyond the world size'),
    ],
)
def test_faulty_modules_are_refused(trainprof, text, message):
    (trainprof.folder / "job.yaml").write_text(text)
    result = trainprof("topology", "--config", "job.yaml", "--world-size", 8)
    assert result.returncode == 2
    assert message in result.stderr


def test_megatrons_flags_are_read_from_a_rank_and_nothing_else_is_kept(trainprof):
    script = trainprof.folder / "train.sh"
    script.write_text(
        'exec "$@" --pipeline-model-parallel-size=2 --use-tp-pp-dp-mapping --num-layers 8 '
        "--num-layers-per-virtual-pipeline-stage 2 --wandb-key PLANTED --seq-length PLANTED"
    )
    options = ["--nproc-per-node", 4, "--one-per-stage", "sh", script, *described.COMMAND]
    job = trainprof.start(*options, env={"JOB": '{"pause": true}'})
    trainprof.paused("go", 4)
    wait_until(lambda: trainprof.report()["layout"], "the flags are stored")
    assert "Layout: pp 2 x dp 2, vpp 2, from Megatron's flags." in trainprof.finish(job)
    report = trainprof.summary()
    assert stages(report) == [0, 1, 0, 1]
    assert capturing(report) == [0, 1]
    assert "PLANTED" not in json.dumps(report)


def test_a_reported_layout_wins_over_flags_and_options_win_over_it(trainprof):
    facts = [
        {
            "layout": "pp=2 dp=2",
            "layout.coordinates": f"pp={rank % 2} dp={rank // 2}",
            "layout.source": "a device mesh",
        }
        for rank in range(4)
    ]
    flags = "--tensor-model-parallel-size 4"
    report, _ = described.run(trainprof, 4, "--one-per-stage --steps 3-4", flags, facts=facts)
    assert report["layout"]["source"] == "a device mesh"
    assert stages(report) == [0, 1, 0, 1]
    assert capturing(report) == report["layout"]["one_per_stage"] == [0, 1]
    assert stages(json.loads(trainprof("report", trainprof.out, "--json", "--pp", 4).stdout)) == [
        *range(4)
    ]


def test_without_a_layout_one_per_stage_captures_all_and_says_so(trainprof):
    report, _ = described.run(trainprof, 2, "--one-per-stage")
    assert capturing(report) == [0, 1]
    assert "--one-per-stage had no layout" in trainprof.full_text()


def test_start_can_ask_for_all_ranks(trainprof):
    options = ["--nproc-per-node", 2, "--ranks", 1, "-c", "manual"]
    job = trainprof.start(*options, RANK, "ranges:early:1", "pause:go", "ranges:late:3")
    trainprof.paused("go", 2)
    assert trainprof("start", "--ranks", "all").returncode == 0
    trainprof.finish(job)
    assert [rank["ranges"]["late"]["count"] for rank in trainprof.summary()["ranks"]] == [3, 3]
