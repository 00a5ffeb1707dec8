"""The report's page in a real browser: what it says, and how it answers mouse and keyboard."""

import json
import re
import shlex
import subprocess
import sys

import nvidia
import pytest
from browser import CTRL, SHIFT
from harness import BUILD, RANK, SH_RANK, shared_file, wait_until
from live import status_when
from pages import (
    HOSTILE,
    MAP,
    NCCL,
    column,
    columns_of,
    count_pixels,
    data_of,
    drawn_texts,
    fits_its_window,
    page_of,
    read_every_chart,
    slow_rank,
    write_traces,
)


def read_ending(browser, rank):
    """What the rank's last lane on the timeline says."""
    browser.choose("#timeline", f"Rank {rank}")
    browser.focus("#timeline .area")
    browser.press(*["ArrowDown"] * 8, "ArrowRight")
    return browser.text("#tip")


@pytest.fixture
def straggler(trainprof):
    traces = write_traces(trainprof.folder / "traces", 4, range(1, 41), slow_rank)
    model = ["--params=1B", "--tokens-per-step=1520", "--peak-tflops=100"]
    return page_of(trainprof, traces, "--pp=1", "--dp=4", *model)


def test_the_first_screen_has_the_verdict_and_the_figures(trainprof, browser, straggler):
    finding = trainprof.report("traces")["findings"][0]
    browser.open(straggler)
    assert finding["message"].startswith(browser.text("h1"))
    assert browser.text("h1").startswith("Rank 2 ")
    assert finding["advice"] in browser.text(".verdict")
    assert browser.each(".first dt")[:3] == [
        "the slow rank, in that phase",
        "usual in that phase",
        "a whole step",
    ]
    assert browser.text(".first .cost b") == f"{finding['lost_share']:.0%}"
    assert browser.each(".tile b") == ["152 ms", "10,000 tokens/s", "15.0%", "4 of 4 ranks"]
    assert browser.each(MAP, "e.getBoundingClientRect().bottom < innerHeight") == [True]


def test_one_bar_from_launch_to_exit_opens_the_page(trainprof, browser):
    assert trainprof.run("--step-range=step", RANK, "steps:12:5").returncode == 0
    time = trainprof.summary()["time_breakdown"]
    browser.open(trainprof.out / "report.html")
    assert browser.text("main > :first-child h2").startswith("12 steps in ")
    uses = browser.each(".pieces i", "e.dataset.use")
    assert (uses[0], uses[-1]) == ("startup", "shutdown")
    widths = browser.each(".pieces i", "e.getBoundingClientRect().width")
    assert [sum(widths)] == pytest.approx(browser.each("main", "e.clientWidth"), abs=1)
    for use, share in time["shares"].items():
        drawn = sum(width for each, width in zip(uses, widths, strict=True) if each == use)
        assert drawn / sum(widths) == pytest.approx(share or 0, abs=0.002), use
    browser.hover('.legend [data-use="startup"]')
    assert "before the first step" in browser.text("#tip")
    assert fits_its_window(browser.open(trainprof.out / "report.html", width=380))


def test_the_phases_are_means_where_a_median_would_hide_one(trainprof, browser):
    script = """if True:
        import time, trainprof
        for step in range(9):
            with trainprof.phase("eval" if step == 4 else "forward"):
                time.sleep(0.5 if step == 4 else 0.001)
            trainprof.step()"""
    assert trainprof.run(sys.executable, "-c", script).returncode == 0
    browser.open(trainprof.out / "report.html")
    assert browser.text("#phases option:checked") == "Mean"
    assert "evaluation" in browser.text("#phases .legend")


def test_a_crash_stands_above_the_bar(trainprof, browser):
    trainprof.run("--step-range=step", RANK, "steps:12:5", "kill")
    browser.open(trainprof.out / "report.html")
    assert browser.each("main > *", "e.className")[:2] == ["verdict bad", "time"]


def test_hovering_gives_exact_values(browser, straggler):
    browser.open(straggler)
    browser.hover(MAP, 0.995, 0.55)
    assert browser.text("#tip").startswith("Rank 2, step 40 Work 150 ms")
    browser.hover(MAP, 0.995, 0.15)
    assert browser.text("#tip").startswith("Rank 0, step 40 Work 100 ms")
    assert "waiting for other ranks 52 ms" in browser.text("#tip")
    browser.hover("h1")
    assert browser.each("#tip", "e.hidden") == [True]


def test_a_finding_outlines_its_evidence_on_the_map(browser, straggler):
    browser.open(straggler)
    assert count_pixels(browser, MAP, "ink") > 1000
    for _ in range(2):
        browser.click(".show")
        assert count_pixels(browser, MAP, "ink") > 1000
        assert browser.each("#work", "Math.abs(e.getBoundingClientRect().top) < 1") == [True]
    # The slow rank's row, and nothing else, has the strongest colour.
    assert 0.8 < count_pixels(browser, MAP, "heat4") / count_pixels(browser, MAP, "heat0") * 3 < 1.1


def test_slow_input_on_all_ranks_is_shown_in_its_phase(trainprof, browser):
    browser.open(page_of(trainprof, shared_file("data/kineto/v100-input-bound.json.gz")))
    assert (browser.text(".kind"), browser.text("#work option:checked")) == ("INPUT BOUND", "Data")


def test_a_finding_of_an_unknown_kind_is_shown_like_any_other(browser, straggler):
    straggler.write_text(straggler.read_text().replace('"kind": "straggler"', '"kind": "new_kind"'))
    browser.open(straggler)
    assert browser.text(".kind") == "NEW KIND"
    assert count_pixels(browser, MAP, "ink") > 1000


def test_every_chart_answers_the_keyboard(browser, straggler):
    browser.open(straggler)
    reached = set()
    for _ in range(50):
        browser.press("Tab")
        reached.update(browser.each(".area:focus", "e.closest('section').id"))
    assert reached == {"work", "steps", "phases", "layout", "gpu", "timeline"}
    assert all(read_every_chart(browser))

    browser.focus(MAP)
    browser.press("0", "ArrowRight", "ArrowDown", "ArrowDown")
    browser.press("ArrowRight", modifiers=SHIFT)
    assert browser.text("#tip").startswith("Rank 2, step 11 Work 150 ms")


def test_charts_zoom_pan_and_reset(browser, straggler):
    def step_at_right():
        browser.hover(MAP, 0.995, 0.5)
        return int(browser.text("#tip b").split()[-1])

    browser.open(straggler)
    browser.drag(MAP, (0.01, 0.5), (0.52, 0.5))
    assert step_at_right() == 20
    browser.drag(MAP, (0.9, 0.5), (0.43, 0.5), modifiers=SHIFT)
    assert step_at_right() == 30
    browser.click("#work .zoom button:last-child")
    assert step_at_right() == 40
    browser.mouse("mouseWheel", browser.point(MAP, 0.01), deltaX=0, deltaY=-100, modifiers=CTRL)
    browser.settle()
    assert step_at_right() == 20


def test_the_layout_is_coloured_by_any_figure(trainprof, browser):
    traces = write_traces(trainprof.folder / "traces", 8, range(1, 6), slow_rank)
    browser.open(page_of(trainprof, traces, "--pp=2"))
    browser.hover("#layout .area", 0.65, 0.2)
    assert browser.text("#tip") == "Rank 2 (stage 0) Work a step 150 ms tp 0, cp 0, dp 2, pp 0"
    browser.choose("#layout", "Waiting for other ranks")
    browser.hover("#layout .area", 0.65, 0.6)
    assert browser.text("#tip").startswith("Rank 6 (stage 1) Waiting for other ranks, median 52 ms")


def test_tables_sort_and_filter(trainprof, browser):
    kernels = [f"kernel {index}" for index in range(1, 31) for _ in range(index)]
    traces = write_traces(trainprof.folder / "traces", 2, [1, 2], lambda *_: 465, kernels)
    browser.open(page_of(trainprof, traces))
    assert column(browser, "Kernels") == [f"kernel {index}" for index in range(30, 20, -1)]
    assert column(browser, "Kernels", 2)[0] == "120 ms"
    assert column(browser, "Collectives") == ["all_reduce"]
    total = 'table[aria-label="Kernels"] th:nth-child(2)'
    browser.click(f"{total} button")
    browser.press("Enter")
    assert browser.each(total, "e.ariaSort") == ["ascending"]
    assert column(browser, "Kernels")[:3] == ["kernel 1", "kernel 2", NCCL]
    browser.click("#gpu .table .foot button")
    assert len(column(browser, "Kernels")) == 31
    browser.focus('input[aria-label="Filter Kernels"]')
    browser.press(*"KER 7")
    assert column(browser, "Kernels") == ["kernel 7", "kernel 17", "kernel 27"]


def test_the_timeline_has_the_slow_step_and_a_command_for_the_rest(trainprof, browser):
    folder = trainprof.folder / "it's $HOME"
    write_traces(folder, 2, range(1, 401), lambda _, step: 900 if step == 333 else 100)
    browser.open(page_of(trainprof, folder.name))
    browser.choose("#timeline", "Step 333")
    browser.choose("#timeline", "Rank 1")
    browser.focus("#timeline .area")
    browser.press("ArrowRight", "ArrowDown", "ArrowRight", "ArrowRight")
    assert browser.text("#tip").startswith("softmax takes 450 ms begins at 450 ms Rank 1")
    assert " of 400 captured steps" in browser.text("#timeline .foot")

    program, *words = shlex.split(browser.text(".command code"))
    assert (program, trainprof(*words).returncode) == ("trainprof", 0)
    assert (trainprof.folder / "timeline.pftrace").exists()


def test_a_crowded_step_is_thinned_and_says_so(trainprof, browser):
    kernels = [f"kernel<{index}> {'x' * 150}" for index in range(3000)] * 20
    traces = write_traces(trainprof.folder / "traces", 1, [2], lambda *_: 600, kernels)
    file = page_of(trainprof, traces)
    browser.open(file)
    assert len(json.dumps(data_of(file)["timeline"])) < 1.5e6
    assert "The 10,001 shortest events here are left out" in browser.text("#timeline .foot")
    assert "first 300 of 3,001" in browser.text("#gpu")


def test_one_slow_step_of_one_rank_shows_among_many(trainprof, browser):
    def work(rank, step):
        return 30 if (rank, step) == (3, 4321) else 10

    traces = write_traces(trainprof.folder / "traces", 5, range(1, 5001), work, ["gemm"])
    browser.open(page_of(trainprof, traces), width=380)
    assert count_pixels(browser, MAP, "heat4") >= 9
    browser.hover(MAP, (68 + 286 * 4320.5 / 5000) / 356, 0.6)
    assert browser.text("#tip").startswith("Rank 3, step 4,321 Work 30 ms The worst of")


def test_it_follows_the_dark_scheme_and_fits_a_narrow_window(browser, straggler):
    def paper():
        return browser.evaluate("getComputedStyle(document.body).backgroundColor")

    browser.open(straggler, width=380)
    assert (paper(), fits_its_window(browser)) == ("rgb(255, 255, 255)", True)
    browser.prefer("dark")
    browser.settle()
    browser.settle()
    assert paper() == "rgb(20, 24, 29)"
    assert count_pixels(browser, MAP, "heat4") > 1000
    browser.click(".theme")
    assert paper() == "rgb(255, 255, 255)"
    assert count_pixels(browser, MAP, "heat4") > 1000


def test_users_text_stays_text(trainprof, browser):
    script = """if True:
        import sys, trainprof
        for step in range(3):
            for name in sys.argv[1:]:
                with trainprof.timer(name):
                    trainprof.counter(name, step)
            trainprof.step()
    """
    names = [*HOSTILE, "a\u2028b\u202ec", "\x1b[31mred"]
    assert trainprof.run("--", sys.executable, "-c", script, *names).returncode == 0
    # Such words are masked as a command is stored, but a run may have come from anyone.
    manifest = trainprof.out / "run.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "command": names}))
    browser.open(page_of(trainprof, trainprof.out), width=380)
    shown = {*HOSTILE, "a\\xe2\\x80\\xa8b\\xe2\\x80\\xaec", "\\x1b[31mred"}
    assert set(column(browser, "Timers")) == set(column(browser, "Counters")) == shown
    assert set(browser.each("section:not(#host) figcaption")) == shown
    assert len(browser.each("script, img, iframe")) == 2
    assert HOSTILE[1] in browser.text("#job code")
    assert fits_its_window(browser)
    assert all(read_every_chart(browser))


def test_hostile_kernels_hosts_and_bytes_stay_text(trainprof, browser):
    folder = trainprof.folder / "<img src=x>"
    write_traces(folder, 4, range(1, 21), slow_rank, HOSTILE, host_name=HOSTILE[0])
    browser.open(page_of(trainprof, folder))
    assert set(column(browser, "Kernels")) == {*HOSTILE, NCCL}
    assert HOSTILE[0] in browser.text("#job")
    assert browser.evaluate("document.title") == "<img src=x> · trainprof"
    assert any(HOSTILE[0] in tip for tip in read_every_chart(browser))
    assert len(browser.each("script, img, iframe")) == 2

    trainprof.run(RANK, "ranges:caf\udce9:1", errors="replace")
    browser.open(trainprof.out / "report.html")
    assert column(browser, "Ranges in captures") == ["caf\\xe9"]


def test_the_policy_refuses_any_other_script(browser, straggler):
    straggler.write_text(straggler.read_text() + "<script>window.hasRun = true</script>")
    browser.open(straggler)
    assert browser.evaluate("window.hasRun") is None
    assert "Content Security Policy" in str(browser.problems.pop())


def test_a_crash_leads_the_page_and_its_last_step_is_on_the_timeline(trainprof, browser):
    script = ["steps:5:2", "1@push:saving", "meet", "1@kill", "0@pause:never"]
    trainprof.run("--step-range=step", "--nproc-per-node=2", RANK, *script)
    browser.open(trainprof.out / "report.html")
    assert browser.text(".kind") == "CRASH"
    assert browser.text("h1").startswith("Rank 1 ")
    assert "SIGKILL" in column(browser, "Ranks", 3)[1]
    assert browser.text("#timeline option:checked").startswith("Step 5 and on")
    assert count_pixels(browser, "#steps .area", "fault") > 50
    assert browser.text(".first .cost") == ""
    assert re.match(r"died in saving .* killed \(SIGKILL\) at \d", read_ending(browser, 1))
    browser.hover(MAP, 0.95, 0.55)
    assert browser.text("#tip").startswith("Crash in step 6 Rank 1 ")


def test_a_hidden_crash_has_its_error_whole_and_leads_a_diff(trainprof, browser):
    error = 'CUDA out of memory. Tried to allocate 2 GiB. See "Memory". ' + "It is full. " * 4
    (trainprof.folder / "train.py").write_text(
        "import time, trainprof\n"
        "for step in range(20):\n"
        "    time.sleep(0.002)\n"
        "    trainprof.step()\n"
        f"raise RuntimeError({error.strip()!r})\n"
    )
    trainprof.run("--", "sh", "-c", f"RANK=0 WORLD_SIZE=1 {sys.executable} train.py; true")
    browser.open(trainprof.out / "report.html")
    assert browser.text("h1").endswith(
        " raised RuntimeError at train.py:5 in <module> after step 20."
    )
    assert browser.text("h1 + p").startswith(f'"{error.strip()}".')
    assert browser.text(".title").endswith("status 0, despite a crash")

    before = write_traces(trainprof.folder / "before", 1, range(1, 21), lambda *_: 5000)
    browser.open(page_of(trainprof, before, trainprof.out, verb="diff"))
    assert browser.each(".verdict", "e.className") == ["verdict bad"]
    assert browser.text(".kind") == "FAILED"
    assert browser.text("h1").startswith("AFTER crashed. Rank 0 ")
    assert "AFTER is faster" in browser.text(".remarks")


def test_a_restart_and_its_cause_are_on_the_first_screen(trainprof, browser):
    script = f"{SH_RANK} steps:3:1 kill; TORCHELASTIC_RESTART_COUNT=1 {SH_RANK} steps:3:1"
    trainprof.run("--step-range=step", "--nproc-per-node=1", "sh", "-c", script)
    browser.open(trainprof.out / "report.html")
    assert (browser.text(".kind"), browser.text("h1")) == ("RESTARTED", "The job restarted once.")
    words = browser.text("h1 + p")
    assert words.startswith("Attempt 1 ended in a crash. Rank 0 ")
    assert words.endswith("The map and the timeline are of attempt 2.")
    assert browser.text(".title").endswith("finished after 1 restart")


def test_a_hang_is_drawn_on_the_timeline(trainprof, browser):
    script = ["steps:5:2", "1@push:saving", "pause:never"]
    flags = ["--step-range=step", "--nproc-per-node=2", "--hang-timeout=2", "--on-hang=kill"]
    trainprof.run(*flags, RANK, *script)
    browser.open(trainprof.out / "report.html")
    assert browser.text(".kind") == "HANG"
    seconds = trainprof.report()["hangs"][-1]["seconds"]
    shown = re.fullmatch(r"([\d.]+) s without progress", browser.text(".first .cost"))
    assert float(shown[1]) == pytest.approx(seconds, rel=0.01)
    assert read_ending(browser, 1).startswith("stuck in saving ")


def test_a_stall_is_cut_off_and_its_step_is_named_on_the_timeline(trainprof, browser):
    def work(_rank, step):
        return 9998 if step == 30 else 98

    file = page_of(trainprof, write_traces(trainprof.folder / "traces", 2, range(1, 61), work))
    browser.open(file)
    labels = drawn_texts(browser, "#steps .area")
    assert [label for label in labels if label.endswith("s")] == ["50 ms", "100 ms", "↑ 10 s"]
    assert browser.each("#timeline option:checked")[0] == "Step 30: shows the finding “Stall”"
    browser.open(file, width=380)
    assert {"rank 0", "GPU compute", "GPU comm"} < set(drawn_texts(browser, "#timeline .area"))


def test_an_anomaly_is_shown_after_a_normal_step(trainprof, browser):
    script = ["steps:8:2:100", "steps:1:2:2000", "steps:2:2:100"]
    trainprof.run("-c", "anomaly", "--step-range=step", RANK, *script)
    browser.open(trainprof.out / "report.html")
    assert browser.text("#timeline option:checked") == "Step 9: unusually slow, after step 8"
    browser.focus("#timeline .area")
    browser.press("ArrowRight")
    assert browser.text("#tip b") == "step 8"
    browser.press("ArrowRight")
    assert browser.text("#tip b") == "step 9"


def test_many_nodes_show_their_clocks_and_a_stall_is_marked(trainprof, browser):
    sizes = ["nodes=8", "ranks=128", "steps=300", "pp=2", "slow_rank=77", "slow_step=200"]
    subprocess.run([BUILD / "tests" / "synthetic_run", trainprof.out, *sizes], check=True)
    browser.open(page_of(trainprof, trainprof.out))
    assert column(browser, "Nodes and their clocks", 3)[:2] == ["ranks 0-15", "ranks 16-31"]
    assert browser.text("h1").startswith("Rank 77 ")
    assert count_pixels(browser, "#steps .area", "fault") > 10
    browser.hover("#steps .area", (68 + 1062 * 199.5 / 300) / 1132)
    assert browser.text("#tip").startswith("Step 200 highest")
    assert browser.text("#tip").endswith("Stall.")


def test_restarts_and_captures_are_marked_on_the_step_times(trainprof, browser):
    script = f"{SH_RANK} steps:10:1 pause:go; TORCHELASTIC_RESTART_COUNT=1 {SH_RANK} steps:10:1"
    options = ["--step-range=step", "--steps=1-2", "--nproc-per-node=1"]
    job = trainprof.start(*options, "sh", "-c", script)
    trainprof.paused("go", 1)
    status_when(trainprof, lambda now: now["capture"] and not now["capturing"], "the capture ends")
    trainprof.finish(job)
    browser.open(trainprof.out / "report.html")
    browser.focus("#steps .area")
    browser.press("ArrowRight")
    assert browser.text("#tip").startswith("Step 1 of attempt 1 ")
    assert browser.text("#tip").endswith("In capture 1.")
    browser.hover("#steps .area", 0.99)
    assert browser.text("#tip b") == "Step 10 of attempt 2"
    assert count_pixels(browser, "#steps .area", "capture") > 100
    # The bar is all within the margin below the axis, which is 22 pixels high.
    browser.each("#steps canvas", "e.getContext('2d').clearRect(0, e.height - 21, e.width, 21)")
    assert count_pixels(browser, "#steps .area", "capture") == 0
    assert count_pixels(browser, "#steps .area", "ink") > 50


def test_a_hang_shows_where_each_group_of_ranks_is(trainprof, browser):
    script = """if True:
        import os, time, trainprof
        def read_batch():
            time.sleep(600)
        def wait_for_peer():
            time.sleep(600)
        for step in range(5):
            trainprof.step()
        open("stuck." + os.environ["RANK"], "w").close()
        read_batch() if os.environ["RANK"] == "1" else wait_for_peer()
    """
    (trainprof.folder / "train<b>.py").write_text(script)
    job = trainprof.start("--nproc-per-node=3", "--hang-timeout=1", sys.executable, "train<b>.py")

    def is_stored():
        hangs = trainprof.report()["hangs"]
        return hangs and hangs[-1]["step"] == 6 and len(hangs[-1]["stacks"]) == 2

    wait_until(lambda: len(list(trainprof.folder.glob("stuck.*"))) == 3, "all ranks are stuck")
    wait_until(is_stored, "the hang is stored")
    job.terminate()
    job.communicate()
    browser.open(trainprof.out / "report.html", width=380)
    assert browser.text(".kind") == "HANG"
    places = dict(zip(browser.each(".place h3"), browser.each(".place .stack"), strict=True))
    assert "train<b>.py:6 in wait_for_peer" in places["Ranks 0, 2, at fault"]
    assert "in read_batch" in browser.text("#hang")
    assert fits_its_window(browser)


def test_what_is_missing_is_said(trainprof, browser):
    trainprof.run("--nproc-per-node=3", "sh", "-c", f"[ $RANK = 1 ] || {SH_RANK} ranges:work:3")
    browser.open(trainprof.out / "report.html")
    assert browser.text(".tile.bad").startswith("Data: incomplete 2 of 3 ranks rank 1 missing")
    assert browser.each("#work, #steps, #gpu, #health") == []
    assert "--step-range NAME" in browser.text("#absent")
    assert browser.text("#timeline .control").startswith("The first capture")

    trainprof.run("-f", "--", "false")
    browser.open(trainprof.out / "report.html")
    assert browser.text("h1") == "The job's command failed with status 1."


def test_telemetry_files_get_a_page(trainprof, browser):
    for rank, seconds in enumerate([0.1, 0.1, 0.4]):
        state = {"start_time": 5.0, "hostname": "a", "measurements": {"load": [seconds] * 3}}
        (trainprof.folder / f"telemetry_rank000{rank}.json").write_text(json.dumps(state))
    browser.open(page_of(trainprof, *trainprof.folder.glob("*.json")))
    assert "400 ms a call on rank 2" in browser.text("h1")
    assert column(browser, "Timers") == ["load"]


def test_telemetry_files_with_gpu_times_give_the_page_those_of_the_traces(trainprof):
    traces = write_traces(trainprof.folder / "traces", 2, range(1, 4), slow_rank)
    for file in traces.iterdir():
        trace = json.loads(file.read_text())
        copy = {"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy HtoD", "pid": 0, "tid": 7}
        trace["traceEvents"].append({**copy, "ts": 9e5, "dur": 500, "args": {"stream": 7}})
        file.write_text(json.dumps(trace))
    files = trainprof.folder / "telemetry"
    files.mkdir()
    for entry in json.loads(trainprof("report", traces, "--json").stdout)["ranks"]:
        assert entry["gpu_detail"]["exposed_memory_ns"] == 500_000
        (files / f"rank-{entry['rank']}.json").write_text(json.dumps(entry))
    whole, told = (data_of(page_of(trainprof, path)) for path in (traces, files))
    assert told["totals"]["kernels"] == whole["totals"]["kernels"]
    whole, told = (columns_of(job) for job in (whole, told))
    for key in ("span_ns", "compute_ns", "exposed_comm_ns", "idle_ns"):
        assert told[f"gpu.{key}"] == whole[f"gpu.{key}"]
    assert told["gpu_detail.exposed_memory_ns"] == whole["gpu_detail.exposed_memory_ns"]


def test_a_diff_shows_both_jobs_on_one_scale(trainprof, browser):
    before = write_traces(trainprof.folder / "before", 4, range(1, 41), lambda *_: 100)
    after = write_traces(trainprof.folder / "after", 4, range(1, 41), slow_rank)
    file = page_of(trainprof, before, after, verb="diff")
    browser.open(file)
    assert (browser.text(".kind"), browser.text(".cost b")) == ("SLOWER", "+49.0%")
    assert column(browser, "Work of each rank, mean per step")[0] == "2"
    assert column(browser, "Where the time went, mean of the ranks") != []
    short, long = browser.each(".stretches", "e.getBoundingClientRect().width")
    assert long / short == pytest.approx(152 / 102, rel=0.01)
    left, right = (f"#work .side:nth-child({side}) .area" for side in (1, 2))
    assert count_pixels(browser, left, "heat4") == 0 < count_pixels(browser, right, "heat4")
    # The same work has the same length on both sides, so one slow rank adds an eighth.
    left, right = (
        count_pixels(browser, f"#phases .side:nth-child({side})", "phase-other") for side in (1, 2)
    )
    assert right / left == pytest.approx(1.125, abs=0.02)
    assert all(read_every_chart(browser))
    assert fits_its_window(browser.open(file, width=380, scheme="dark"))


@pytest.mark.parametrize(
    "name",
    [
        "production/slow-worker",
        "production/uneven-sequences",
        "kineto/two-of-128",
        "kineto/a100-triton.json.gz",
        "nsys/two-gpus-before.sqlite",
        "oumi/callback_all_ranks",
    ],
)
def test_real_data_gets_a_page_that_works(trainprof, browser, name):
    browser.open(page_of(trainprof, shared_file(f"data/{name}")), width=380)
    text = browser.text() + " ".join(read_every_chart(browser))
    assert browser.text("h1")
    assert not re.search(r"\b(undefined|NaN|null|Infinity|object Object)\b", text)
    assert fits_its_window(browser)


def test_the_map_of_a_production_job_has_one_slow_rank(trainprof, browser):
    browser.open(page_of(trainprof, shared_file("data/production/slow-worker")))
    work = {}
    browser.focus(MAP)
    for _ in range(16):
        browser.press("ArrowDown")
        rank, seconds = re.match(r"Rank (\d+).* Work ([\d.]+) s", browser.text("#tip")).groups()
        work[int(rank)] = float(seconds)
    assert work.pop(0) > 2 * max(work.values())
    assert len(work) == 15


def test_an_idle_gpu_is_waiting_in_the_layout_as_on_the_map(trainprof, browser):
    browser.open(page_of(trainprof, shared_file("data/production/slow-worker")))
    for figure, seconds in [("Other", "20"), ("Waiting for other ranks", "26.8")]:
        browser.choose("#layout", figure)
        assert f"rank 60: {seconds} s" in drawn_texts(browser, "#layout .area")
    assert browser.text("#layout .foot") == ""
    browser.choose("#layout", "Waiting caused")
    assert "may only pass on its own wait" in browser.text("#layout .foot")
    assert "may only pass on its own wait" in browser.text("#gpu")


def test_gpu_readings_are_charted_from_a_stand_in_for_nvml(trainprof, browser):
    owner = [BUILD / "tests" / "gpu_owner", "GPU-0", "GPU-1"]
    job = trainprof.start("--nproc-per-node=2", *owner, env=nvidia.stand_in_nvml())
    wait_until(
        lambda: trainprof("report", trainprof.out, "--json").stdout.count('"uuid"') == 2,
        "the ranks have samples",
    )
    browser.open(page_of(trainprof, trainprof.out))
    assert "still running" in browser.text("header")
    trainprof.finish(job)
    browser.open(trainprof.out / "report.html")
    assert {"Temperature", "SM clock", "Power"} < set(browser.each("#health figcaption"))
    assert column(browser, "Each GPU", 2) == ["10 GiB", "11 GiB"]
    assert column(browser, "Each GPU", 3) == ["60 °C", "61 °C"]
    browser.hover("#health .area")
    assert "highest, on rank 1 11 GiB" in browser.text("#tip")
