"""The manual is true: its links lead somewhere, and its commands exist and do what it shows."""

import functools
import json
import re
import shlex
import subprocess

import pytest
from harness import PROGRAM, ROOT, TIMEOUT, findings, prose, tool
from installed import copy_job
from live import status, status_when
from markdown_pages import FENCED, anchors, links

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(DOCS.rglob("*.md")) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_pages_that_the_code_names_exist():
    named = {
        name
        for folder in ("src", "include", "scripts", "bench", "configs")
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and file.suffix != ".pyc"
        for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(errors="replace"))
    }
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_kind_of_finding_is_in_the_table():
    code = (ROOT / "src/core/model/finding_kinds.hpp").read_text()
    table = (DOCS / "findings.md").read_text().partition("\n## ")[0]
    kinds = re.findall(r'\{FindingKind::\w+, "(\w+)"', code)
    assert set(re.findall(r"^\| \[?`(\w+)`", table, re.M)) == set(kinds)


def help_of(*words):
    return subprocess.check_output([PROGRAM, *words, "--help"], text=True, timeout=TIMEOUT)


@functools.cache
def options_by_command():
    """For each command, and "" for the program itself, whether each flag takes a value."""
    commands = {}
    for command in ["", *re.findall(r"^  ([a-z]+) ", help_of(), re.M)]:
        rows = re.findall(r"^ +(-[-\w]+(?:, *-[-\w]+)*)( [^ ])?", help_of(*command.split()), re.M)
        commands[command] = {
            flag: value not in ("", " [")
            for flags, value in rows
            for flag in re.split(", *", flags)
        }
    return commands


def code_of(page):
    """The lines of its blocks, and its spans of inline code."""
    text = page.read_text().replace("\\\n", " ")
    for language, block in FENCED.findall(text):
        yield from re.findall(r"^(.+)" if language else r"^\$ (.+)", block, re.M)
    text = FENCED.sub("", text)
    for line in re.findall(r"^    (.+)", text, re.M):
        if not re.match(r"trainprof(:|  )", line):  # what the program prints
            yield line
    yield from map(prose, re.findall(r"`([^`]+)`", text))


def unknown_words(code):
    """Those of a call of trainprof that it does not have, up to the job's own command."""
    call = re.search(r"(?:^|[ /])trainprof ([a-z-][^#]*)", code)
    if call is None or re.match(r"\s*(import|from|#)|.*\bman\b", code):
        return []
    words = re.findall(r""""[^"]*"|'[^']*'|[^\s\[\]|]+""", call[1])
    command = "" if words[0].startswith("-") else words.pop(0)
    options = options_by_command().get(command)
    if options is None:
        return [command]
    unknown = []
    while words and (word := words.pop(0)) not in ("--", "&&", ";"):
        flag = word.partition("=")[0]
        if not flag.startswith("-"):
            if command == "run":
                break
        elif flag not in options:
            unknown.append(flag)
        elif options[flag] and flag == word and words:
            words.pop(0)
    return unknown


@pytest.mark.parametrize(
    ("code", "unknown"),
    [
        ("trainprof run --steps 3 --dry-run torchrun --standalone", []),
        ("srun trainprof run -o RUN --step 3 -- python -u", ["--step"]),
        ("trainprof stop [--session NAME] [--force]", ["--force"]),
        ("build/bin/trainprof launch", ["launch"]),
    ],
)
def test_a_slip_in_a_command_would_be_seen(code, unknown):
    assert unknown_words(code) == unknown


@each_page
def test_commands_and_their_options_exist(page):
    assert {code: unknown for code in code_of(page) if (unknown := unknown_words(code))} == {}


def test_the_man_pages_have_each_command_with_just_its_options():
    def flags(text):
        return set(re.findall(r"(?<![\w=-])--[a-z][a-z-]*", text)) - {"--help"}

    text = {}
    for name in ("trainprof", "trainprof-run"):
        command = [tool("man"), "--warnings", "--nh", "-l", ROOT / "man" / f"{name}.1"]
        shown = subprocess.run(command, capture_output=True, text=True, check=True)
        assert shown.stderr == ""
        text[name] = shown.stdout

    real = {command: flags(" ".join(options)) for command, options in options_by_command().items()}
    assert flags(text["trainprof-run"]) == real.pop("run")
    main = text["trainprof"]
    assert real.pop("") <= flags(main)
    shared = flags(main.partition("LAYOUT AND MODEL OPTIONS")[2].partition("EXIT STATUS")[0])
    for command, options in real.items():
        synopsis = re.search(rf"^ {{7}}trainprof {command}\b.*", main, re.M)[0]
        section = re.search(rf"^ {{3}}trainprof {command}\n(.*?)^ {{0,3}}\S", main, re.M | re.S)[1]
        assert options - shared == flags(synopsis + section), command


SHOWN = [
    (page, *shown)
    for page in PAGES
    for _, block in FENCED.findall(page.read_text())
    for shown in re.findall(r"^\$ trainprof ((?:mfu|topology) .*?[^\\])\n(.*)", block, re.S)
]


def test_the_calculators_print_what_the_manual_shows(trainprof):
    assert SHOWN
    for page, line, output in SHOWN:
        assert trainprof(*shlex.split(line.replace("\\\n", ""))).stdout == output, page


def test_getting_started_runs_as_written(trainprof):
    tool("torchrun")
    (trainprof.folder / "examples").mkdir()
    copy_job(trainprof.folder / "examples")
    env = {**trainprof.env, "PATH": f"{PROGRAM.parent}:{trainprof.env['PATH']}"}
    options = {"cwd": trainprof.folder, "env": env, "text": True, "stdin": subprocess.DEVNULL}
    blocks = FENCED.findall((DOCS / "getting-started.md").read_text().replace("\\\n", ""))
    lines = [line for language, block in blocks if language == "sh" for line in block.splitlines()]

    printed = ""
    for line in lines:
        if line.endswith("&"):
            job = subprocess.Popen(["sh", "-c", f"exec {line[:-1]}"], **options)
            trainprof.started.append(job)
            status_when(trainprof, lambda now: (now["step"] or 0) >= 30, "the job steps")
            continue
        result = subprocess.run(line, shell=True, capture_output=True, timeout=TIMEOUT, **options)
        assert result.returncode == 0, (line, result.stdout, result.stderr)
        printed += result.stdout
        # A reader takes longer over a line than the job over a few steps.
        if step := status(trainprof).get("step"):
            status_when(trainprof, lambda now, step=step: now["step"] > step + 10, "it steps on")

    straggler = findings(json.loads((trainprof.folder / "before.json").read_text()), "straggler")[0]
    assert (straggler["ranks"], straggler["cause"]) == ([1], "data")
    [capture] = trainprof.report("after")["captures"]
    assert capture["last_step"] - capture["first_step"] + 1 == 5
    assert [rank["complete"] for rank in capture["ranks"]] == [True, True]
    assert (trainprof.folder / "before" / "report.html").exists()
    assert (trainprof.folder / "after.pftrace").exists()
    trainprof.out = trainprof.folder / "before"
    assert re.search(r"MFU \d", trainprof.full_text("--peak-tflops", 0.1))
    for shown in (r"train\.py:\d+", "AFTER is faster"):
        assert re.search(shown, printed), printed
