"""The page's flame graphs, hotspots and host charts, of real Python jobs in a real browser."""

import json
import re
import sys

from harness import RANK
from pages import HOSTILE, column, count_pixels, data_of, drawn_texts, fits_its_window, page_of

FLAMES = "#profile .area"
FINDING = "#lines .area"
# The ranks meet after each step. Rank 1 is slow at line 8, three frames of a library down.
STRAGGLER = """import os, time, trainprof
from pathlib import Path
from layers import call
rank = int(os.environ["RANK"])
def load():
    time.sleep(0.005)
def decode():
    time.sleep(0.06)
def compute():
    time.sleep(0.02)
for step in range(40):
    with trainprof.phase("data"):
        load()
        if rank == 1:
            call(decode)
    with trainprof.phase("forward"):
        call(compute)
    with trainprof.phase("comm_wait"):
        Path(f"met.{step}.{rank}").touch()
        while not all(os.path.exists(f"met.{step}.{other}") for other in range(3)):
            time.sleep(0.001)
    trainprof.step()
"""
LIBRARY = """def call(work): hooks(work)
def hooks(work): implementation(work)
def implementation(work): work()
"""


def labels(browser, selector):
    return " | ".join(drawn_texts(browser, selector))


def descend(browser, selector):
    """Follows the longest callees with the keyboard, and gives the innermost box's tip."""
    browser.focus(selector)
    browser.press("0", *["ArrowDown"] * 12)
    return browser.text("#tip")


def test_a_straggler_is_followed_to_its_line(trainprof, browser):
    library = trainprof.folder / "lib" / "python3.0"  # taken for the standard library
    library.mkdir(parents=True)
    (library / "layers.py").write_text(LIBRARY)
    (trainprof.folder / "train.py").write_text(STRAGGLER)
    path = {"PYTHONPATH": str(library)}
    result = trainprof.run("--nproc-per-node=3", sys.executable, "train.py", env=path)
    assert result.returncode == 0, result.stderr
    browser.open(trainprof.out / "report.html")

    straggler = '[data-kind="straggler"]'
    assert browser.each(f"{straggler} .hotspot code")[0] == "train.py:8 in decode"
    browser.click(f"{straggler} .lines")
    assert browser.each("#lines", "Math.abs(e.getBoundingClientRect().top) < 1") == [True]
    assert column(browser, "Lines that hold its time")[0] == "train.py:8 in decode"
    assert count_pixels(browser, FINDING, "heat4") > 1000
    tip = descend(browser, FINDING)
    assert re.match(r"decode time .* on the other ranks 0 difference \+", tip)

    assert "train.py:8 in decode" in column(browser, "Hotspots")
    assert re.match(r"[\d,]+ samples; \w+ torn.* and none lost", browser.text("#profile > .foot"))
    assert browser.each("#profile option:checked") == ["All steps", "Mean of 3 ranks"]
    browser.choose("#profile", "Rank 0")
    assert "decode" not in labels(browser, FLAMES)
    browser.choose("#profile", "Rank 1")
    browser.choose("#profile", "Data")
    assert "compute" not in labels(browser, FLAMES)
    assert re.search(r"call …  layers.py:1 .* decode  train.py:8", labels(browser, FLAMES))
    assert "hooks" not in labels(browser, FLAMES)
    assert min(count_pixels(browser, FLAMES, f"code-{kind}") for kind in ("user", "library")) > 1000
    tip = descend(browser, FLAMES)
    assert re.match(r"decode time .* a step .* sleeping \d+% .*in training thread", tip)
    assert tip.endswith("train.py, line 8")
    browser.click("#profile input[type=checkbox]")
    assert re.search(r"hooks  layers.py:2 .* implementation", labels(browser, FLAMES))

    browser.choose("#profile", "All steps")
    assert "forward" in labels(browser, FLAMES)
    browser.drag(FLAMES, (0.02, 0.25), (0.02, 0.25))
    assert "forward" not in labels(browser, FLAMES)
    browser.press("0")
    assert "forward" in labels(browser, FLAMES)
    browser.press("ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert browser.text("#tip b") == "forward"
    assert "decode" not in labels(browser, FLAMES)
    browser.press("ArrowLeft")
    assert browser.text("#tip b") == "data"

    assert {"Memory", "Cores in use"} <= set(browser.each("#host figcaption"))
    browser.hover("#host .area")
    assert re.search(r"highest, on rank \d [\d.]+ MiB", browser.text("#tip"))

    browser.open(trainprof.out / "report.html", width=380, scheme="dark")
    assert fits_its_window(browser)
    assert count_pixels(browser, FLAMES, "code-user") > 1000
    assert not re.search(r"\b(undefined|NaN|null|false)\b", browser.text("#lines, #profile, #host"))


def test_files_and_functions_stay_text(trainprof, browser):
    names = [*HOSTILE, "a\u2028b\u202ec\x1b[31m", "caf\udce9", "long" * 3000]
    (trainprof.folder / "train.py").write_text(f"""if True:
        import time, trainprof, types
        def wait():
            time.sleep(0.03)
        def named(name):
            keys = ["co_name", "co_qualname"][: 1 + hasattr(wait.__code__, "co_qualname")]
            changes = dict.fromkeys(keys, name) | {{"co_filename": f"/{{name}}/{{name}}.py"}}
            return types.FunctionType(wait.__code__.replace(**changes), globals())
        functions = [named(name) for name in {json.dumps(names)}]
        for step in range(10):
            # The table has only the longest lines.
            for function in [*functions, functions[0]]:
                function()
            trainprof.step()
    """)
    assert trainprof.run(sys.executable, "train.py").returncode == 0
    file = trainprof.out / "report.html"
    shown = {function["label"] for function in data_of(file)["stacks"]["flames"]["functions"]}
    assert {*HOSTILE, "a\\xe2\\x80\\xa8b\\xe2\\x80\\xaec\\x1b[31m"} < shown
    assert any(name.startswith("caf") for name in shown)
    assert 100 < max(map(len, shown)) <= 160

    browser.open(file, width=380)
    assert any(place.endswith(HOSTILE[0]) for place in column(browser, "Hotspots"))
    descend(browser, FLAMES)
    titles = set()
    for _ in range(len(names) + 2):
        titles.add(browser.text("#tip b"))
        assert fits_its_window(browser)
        browser.press("ArrowRight")
    assert set(HOSTILE) < titles
    assert len(browser.each("script, img, iframe")) == 2


def test_a_run_without_samples_has_no_section_for_them(trainprof, browser):
    python = ["--sample-rate=0", sys.executable, "-c", "import trainprof; trainprof.step()"]
    for command in (python, ["--step-range=step", RANK, "steps:3:1"]):
        assert trainprof.run("-f", *command).returncode == 0
        browser.open(page_of(trainprof, trainprof.out))
        assert browser.each("#lines, #profile, .hotspot") == []
        assert "--sample-rate" in browser.text("#absent")


def test_a_diff_has_the_lines_that_changed(trainprof, browser):
    for name, work in (("before", "pass"), ("after", "select.select([], [], [], 0.1)")):
        (trainprof.folder / "a<b>.py").write_text(f"""import select, time, trainprof
for step in range(20):
    {work}
    time.sleep(0.01)
    trainprof.step()
""")
        assert trainprof("run", "-o", name, sys.executable, "a<b>.py").returncode == 0
    browser.open(page_of(trainprof, "before", "after", verb="diff"), width=380)
    table = "Lines of code, mean per step"
    assert column(browser, table)[0] == "a<b>.py:3 in <module>"
    assert re.search(
        r"\+[\d.]+ ms", browser.text(f'table[aria-label="{table}"] tbody :first-child')
    )
    assert fits_its_window(browser)
