"""`trainprof top` in a real tmux, and colour on real terminals."""

import contextlib
import os
import pty
import re
import shlex
import signal
import subprocess
import sys

import pytest
from cuda_jobs import CUDA_RANK, use_simulated_driver
from harness import PROGRAM, RANK, TIMEOUT, children, process_state, prose, tool, wait_until
from live import MODEL, WAITING_IN_TURN, start_paced, status, status_when


class Tmux:
    """A shell in a tmux server of the test's own."""

    def __init__(self, trainprof):
        self.command = [tool("tmux"), "-S", trainprof.runtime / ".tmux", "-f", "/dev/null"]
        self.env = {**trainprof.env, "HISTFILE": "", "NO_COLOR": ""}
        self("new-session", "-d", "-x", 80, "-y", 24, "env", "PS1=$ ", "bash", "--norc")
        self.shell = int(self.value("pane_pid"))

    def __call__(self, *args):
        command = [*self.command, *map(str, args)]
        return subprocess.check_output(command, env=self.env, text=True, timeout=TIMEOUT)

    def value(self, name):
        return self("display-message", "-p", f"#{{{name}}}").strip()

    def shows(self, pattern, *options):
        def found():
            screen = self("capture-pane", "-p", *options)
            return re.search(pattern, screen, re.M) and screen

        return wait_until(found, f"the screen shows {pattern}")

    def type(self, line):
        self("send-keys", line, "Enter")

    def modes(self):
        """All that top changes of the terminal."""
        flags = [self.value(name) for name in ("alternate_on", "cursor_flag", "wrap_flag")]
        settings = subprocess.check_output(["stty", "-g", "-F", self.value("pane_tty")], text=True)
        return flags, settings

    def start_top(self, prefix=""):
        self.type(f"clear; {prefix} {shlex.quote(str(PROGRAM))} top")
        self.shows("^step .*(.|\n)*^q quit")
        [pid] = children(self.shell)
        return pid


@pytest.fixture
def tmux(trainprof):
    server = Tmux(trainprof)
    yield server
    server("kill-server")


def test_top_shows_the_straggler_takes_keys_and_ends_with_the_job(trainprof, tmux):
    job = start_paced(trainprof, "--capture-range=manual", *MODEL)
    tmux.start_top()
    screen = tmux.shows(r"D data.*\n> +2 .* D{15,}f+B+")
    assert re.match(r"step \d+ +\d+ ms a step \(median\) +MFU [\d.]+% +[\d,]+ tokens/s", screen)
    assert re.search(r"steps in [^:]*: [^.]*\d% compute.*slow in data loading", prose(screen))
    assert "no capture" in screen
    assert "\x1b[43m" in tmux("capture-pane", "-p", "-e")

    tmux("send-keys", "c")
    tmux.shows("capture 1 open")
    assert status(trainprof)["capturing"]
    tmux("send-keys", "x")
    tmux.shows("capture 1 closed")
    tmux("send-keys", "f")
    tmux.shows("r ranks +c capture +s stacks$")
    tmux("send-keys", "s")
    tmux.shows(r"\A(?![\s\S]*Asking)[\s\S]*\n\n.*[Rr]ank[\s\S]*s again")
    tmux("send-keys", "r")

    tmux("resize-window", "-x", 3, "-y", 2)
    tmux.shows("^ste$")
    tmux("resize-window", "-x", 40, "-y", 8)
    tmux.shows(r"^> +2 .*D+f(.|\n)*1-2 of 4")
    tmux("send-keys", "End")
    tmux.shows("3-4 of 4")
    tmux("resize-window", "-x", 200, "-y", 30)
    tmux.shows("^> +2 .* D{50}")

    trainprof.finish(job)
    tmux.shows(r"^Session demo has ended with status 0\. Run: .*/run\n\$$")
    assert tmux.value("alternate_on") == "0"


def test_top_follows_each_ranks_line(trainprof, tmux):
    (trainprof.folder / "train.py").write_text(WAITING_IN_TURN)
    job = trainprof.start("--nproc-per-node=2", sys.executable, "train.py")
    status_when(trainprof, lambda now: now["step"], "the job steps")
    tmux.start_top()
    tmux.shows(r"^ +0 .*  train\.py:3 in first$")
    tmux.shows(r"^ +1 .*  train\.py:3 in first$")
    trainprof.resume("first.1")
    tmux.shows(r"^ +1 .*  train\.py:5 in second$")

    tmux("resize-window", "-x", 44, "-y", 20)
    tmux.shows(r"\A(?![\s\S]*train\.py)[\s\S]*l lines")
    tmux("send-keys", "l")
    tmux.shows(r"present line\n(.*\n)? +0 .*  train\.py:3 in first$")
    trainprof.resume("first.0")
    trainprof.finish(job)


def test_the_terminal_is_given_back_however_top_is_left(trainprof, tmux):
    start_paced(trainprof)
    tmux.shows(r"^\$$")
    before = tmux.modes()

    def wait_for_shell():
        wait_until(lambda: tmux.modes() == before, "the terminal is as it was")

    for way in ["q", "C-c", signal.SIGTERM, signal.SIGHUP]:
        pid = tmux.start_top()
        assert tmux.modes() != before
        tmux("send-keys", way) if isinstance(way, str) else os.kill(pid, way)
        wait_until(lambda: not children(tmux.shell), "top has ended")
        wait_for_shell()

    pid = tmux.start_top("NO_COLOR=1")
    assert "\x1b" not in tmux.shows("D data", "-e")
    tmux("send-keys", "C-z")
    wait_until(lambda: process_state(pid) == "T", "top is suspended")
    wait_for_shell()
    tmux.type("fg")
    tmux.shows("^step .*(.|\n)*^q quit")


def test_top_stays_usable_while_the_session_does_not_answer(trainprof, tmux):
    job = start_paced(trainprof)
    tmux.start_top()
    job.send_signal(signal.SIGSTOP)
    try:
        assert "steps/s" not in tmux.shows("is suspended|No answer for")
        tmux("send-keys", "q")
        wait_until(lambda: not children(tmux.shell), "top has ended")
    finally:
        job.send_signal(signal.SIGCONT)


def piped_top(trainprof):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    top = subprocess.Popen([PROGRAM, "top"], env=trainprof.env, text=True, **streams)
    trainprof.started.append(top)
    return top


def test_piped_top_prints_lines_and_ends_quietly_with_its_reader_or_the_job(trainprof):
    job = start_paced(trainprof)
    status_when(trainprof, lambda now: now["step_time"], "steps are timed")
    left, staying = piped_top(trainprof), piped_top(trainprof)
    assert re.match(r"\d\d:\d\d:\d\d  step \d+ .* a step", left.stdout.readline())
    left.stdout.close()
    assert (left.wait(TIMEOUT), left.stderr.read()) == (0, "")

    assert any("Rank 2" in line for line in staying.stdout)
    job.terminate()
    rest = staying.stdout.read()
    assert rest.splitlines()[-1].startswith("Session demo has ended with status 143.")
    assert ("\x1b" in rest, staying.wait(TIMEOUT)) == (False, 0)


def on_terminal(trainprof, stream, *args, **env):
    """What the command writes to that stream, if it alone is a terminal; and its result."""
    ours, theirs = pty.openpty()
    result = trainprof(*args, env={"TERM": "xterm", "NO_COLOR": "", **env}, **{stream: theirs})
    os.close(theirs)
    written = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            written += chunk
    os.close(ours)
    return written.decode(), result


def test_colour_goes_only_to_a_terminal_that_wants_it(trainprof):
    run = ["run", "-o", "run", "--force-overwrite=true", RANK, "ranges:a:1", "kill"]
    assert "\x1b[1;31mRank 0" in on_terminal(trainprof, "stderr", *run)[0]
    assert "\x1b" not in on_terminal(trainprof, "stdout", *run)[1].stderr
    assert "\x1b[1;31mRank 0" in on_terminal(trainprof, "stdout", "report", "run")[0]
    assert "\x1b" not in on_terminal(trainprof, "stderr", "report", "run")[1].stdout
    for env in [{"NO_COLOR": "1"}, {"TERM": "dumb"}]:
        text, _ = on_terminal(trainprof, "stdout", "report", "run", **env)
        assert text.startswith("Rank 0")
        assert "\x1b" not in text


def test_a_message_is_wrapped_on_a_terminal_and_one_line_in_a_log(trainprof):
    args = ["status", "--session", "n" * 60]
    [line] = trainprof(*args).stderr.splitlines()
    shown, _ = on_terminal(trainprof, "stderr", *args)
    assert prose(shown) == line
    assert max(map(len, shown.splitlines())) <= 80 < len(line)


def test_top_and_status_say_where_waiting_is_unknown(trainprof, tmux):
    use_simulated_driver(trainprof)
    script = ["steps:12:1:10", "pause:go"]  # timed on the host
    job = trainprof.start("--nproc-per-node=2", "--capture-range=manual", CUDA_RANK, *script)
    why = "on ranks 0-1, steps were timed on the host, which does not see the GPU wait"
    now = status_when(trainprof, lambda now: now["unknown_waiting"] == why, "waiting is unknown")
    assert [rank["phases"]["comm_wait"] for rank in now["ranks"]] == [None, None]
    tmux.start_top()
    screen = tmux.shows("Waiting is unknown: on ranks 0-1")
    assert "no phases are recorded" not in screen
    assert "No straggler" not in trainprof.finish(job)
