"""Every metric has one value in the JSON report, CSV, terminal, page and Prometheus file."""

import csv
import json
import re
import statistics

import pytest
from browser import Browser
from harness import prose, shared_file, tool
from live import MODEL, PACED, samples
from pages import columns_of, data_of

# What the page and the terminal print after a number, in the units of the JSON report.
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "us": 1e-6, "ns": 1e-9, "%": 0.01, "": 1}
# Columns of the page that are not keys of the report.
PAGE_ONLY = {"work.median", "work.mean", "ending", "module"}
# Phases that are shown by their means, and only for a job that has them.
OCCASIONAL = {"eval", "generate", "checkpoint", "compile"}


def value_at(entry, path):
    """What a column's name stands for in a rank's entry; None below a key that is null."""
    for key in path.split("."):
        if not entry:
            return None
        entry = entry[int(key) if isinstance(entry, list) else key]
    return None if entry == "" else entry  # a trace may name no host


def as_printed(text, unit=""):
    """Equals any value that rounds to the text, such as "1.25 ms" or "15.0%"."""
    if text in ("-", "\N{EN DASH}"):
        return None
    number, own_unit = re.fullmatch(r"([\d,.]+)\s?(\S*)", text).groups()
    scale, decimals = UNITS[own_unit or unit], len(number.partition(".")[2])
    value = float(number.replace(",", "")) * scale
    return pytest.approx(value, abs=0.5001 * scale / 10**decimals, rel=1e-6)


def has_phase(report, name):
    return any(value_at(entry, f"phases.{name}.total") for entry in report["ranks"])


def check_csv(report, file):
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert {"steps.median", "phases.comm_wait.mean", "tokens_per_second"} < set(rows[0])
    for entry, row in zip(report["ranks"], rows, strict=True):
        for path, cell in row.items():
            value = value_at(entry, path)
            assert value == (type(value)(cell) if cell else None), path


def check_terminal(report, text):
    pattern = r"^(Median|Mean) (\w+) per step:\n(.*?)\n\n"
    [(caption, unit, table)] = re.findall(pattern, text, re.MULTILINE | re.DOTALL)
    headings, *rows = (line.split() for line in table.splitlines())
    assert [int(row[0]) for row in rows] == [entry["rank"] for entry in report["ranks"]]
    shown = {name for name in OCCASIONAL if has_phase(report, name)}
    statistic = "mean" if shown else "median"
    assert caption.lower() == statistic
    for entry, (_, count, step, *cells) in zip(report["ranks"], rows, strict=True):
        assert entry["steps"]["count"] == as_printed(count)
        assert entry["steps"][statistic] == as_printed(step, unit)
        known = [
            stats[statistic]
            for name, stats in entry["phases"].items()
            if stats and name not in OCCASIONAL - shown
        ]
        assert known == [as_printed(cell, unit) for cell in cells], headings
    throughput = report["throughput"]
    mfu, tokens = re.search(r"^MFU (\S+): (\S+) tokens/s", text, re.MULTILINE).groups()
    assert throughput["mfu"] == as_printed(mfu)
    assert throughput["tokens_per_second"] == as_printed(tokens)


def check_time(report, terminal, browser):
    """The terminal's first sentence, and the page's legend."""
    time = report["time_breakdown"]
    heading, _, sentence = prose(terminal.partition("\n\n")[0]).partition(": ")
    assert browser.text(".time h2") == heading
    assert time["wall_seconds"] == as_printed(re.search(r" in (\S+ \w+)", heading)[1])
    uses = browser.each(".time li", "e.dataset.use")
    assert set(uses) == {use for use, share in time["shares"].items() if share}
    told = []
    for use, entry in zip(uses, browser.each(".time li"), strict=True):
        percent, label, seconds = re.fullmatch(r"(<?\d+)% (\D+) (.*)", entry).groups()
        assert time["shares"][use] * time["wall_seconds"] == as_printed(seconds)
        assert 100 * time["shares"][use] == pytest.approx(int(percent.replace("<1", "0")), abs=1)
        if percent != "<1":
            told.append((percent, label))
    assert re.findall(r"(\d+)% ([^,.]+)", sentence) == told
    assert sum(int(percent) for percent, _ in told) == 100


def check_page_data(report, job):
    for key, value in job["report"].items():
        if key != "captures":
            assert value == report[key], key
    for capture, whole in zip(job["report"]["captures"], report["captures"], strict=True):
        assert capture.items() < whole.items()
    for path, values in columns_of(job).items():
        if path not in PAGE_ONLY:
            expected = [value_at(entry, path) for entry in report["ranks"]]
            assert values == pytest.approx(expected, rel=1e-6), path


def check_page(report, job, browser):
    """Colours the layout by each labelled figure in turn, and reads every rank's value."""
    entries = {entry["rank"]: entry for entry in report["ranks"]}
    offered = browser.each("#layout option")
    figures = [
        column
        for column in job["ranks"]["columns"]
        if column.get("label") in offered and column["path"] not in PAGE_ONLY
    ]
    assert {"steps.median", "phases.comm_wait.median"} < {column["path"] for column in figures}
    stages, replicas = report["layout"]["pp"], report["layout"]["dp"]
    for column in figures:
        browser.choose("#layout", column["label"])
        shown = {}
        for cell in range(stages * replicas):
            stage, replica = divmod(cell, replicas)
            browser.hover("#layout .area", (replica + 0.6) / replicas, 0.8 * (stage + 0.5) / stages)
            shown[int(browser.text("#tip b").split()[1])] = as_printed(browser.text("#tip dd"))
        scale = 1e-9 if column["unit"] == "nanoseconds" else 1
        expected = {rank: value_at(of, column["path"]) * scale for rank, of in entries.items()}
        assert expected == shown, column["path"]

    step_time, tokens, mfu, _ = browser.each(".tile b")
    assert median_step(report) == as_printed(step_time)
    assert report["throughput"]["tokens_per_second"] == as_printed(tokens.split()[0])
    assert report["throughput"]["mfu"] == as_printed(mfu)
    assert browser.problems == []


def check_prometheus(report, file):
    metrics = samples(file.read_text())
    assert metrics["step_seconds",] == median_step(report)
    for entry in report["ranks"]:
        rank = str(entry["rank"])
        assert metrics["rank_step", rank] == entry["steps"]["count"]
        assert metrics["rank_step_seconds", rank] == entry["steps"]["median"]
        assert metrics["rank_dropped_events_total", rank] == entry["dropped"]
        for phase, stats in entry["phases"].items():
            assert metrics["rank_phase_seconds", rank, phase] == stats["median"]
    # It is written before the exit is known, so the seconds agree, and not the shares.
    time = report["time_breakdown"]
    for use in ("compute", "data", "imbalance"):
        seconds = metrics["time_ratio", "job", use] * metrics["time_seconds", "job"]
        assert seconds == pytest.approx(time["shares"][use] * time["wall_seconds"])
    # The file of a job that has ended has rates of 0, so that no dashboard shows it running.
    assert metrics["tokens_per_second",] == metrics["mfu_ratio",] == 0


def median_step(report):
    return pytest.approx(statistics.median(entry["steps"]["median"] for entry in report["ranks"]))


@pytest.mark.parametrize("source", ["run", "production/heavy-last-stage"])
def test_every_metric_is_the_same_in_all_outputs(trainprof, source):
    folder = trainprof.folder
    if source == "run":
        options = ["--nproc-per-node=4", "--pp=2", "--prometheus-file=job.prom", *MODEL]
        assert trainprof.run(*options, PACED, 2, 20).returncode == 0
        inputs = [trainprof.out]
    else:
        inputs = [shared_file(f"data/{source}"), "--tokens-per-step=1M", *MODEL]
    terminal = trainprof("report", *inputs, "--full", "--csv=ranks.csv", "--html=page.html").stdout
    report = json.loads(trainprof("report", *inputs, "--json").stdout)

    check_csv(report, folder / "ranks.csv")
    check_terminal(report, terminal)
    job = data_of(folder / "page.html")
    check_page_data(report, job)
    with Browser(tool("chromium")) as browser:
        check_page(report, job, browser.open(folder / "page.html"))
        check_time(report, terminal, browser)
        assert ("GPU was idle counts as waiting" in browser.text("body")) == (source != "run")
    if source == "run":
        check_prometheus(report, folder / "job.prom")
