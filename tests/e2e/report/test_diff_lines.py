"""`trainprof diff` names the lines that changed, between real runs of an edited script."""

import json
import re
import sys

SCRIPT = """import time, trainprof
{heading}
def load():
    {extra}
    time.sleep(0.01)

for _ in range(30):
    with trainprof.phase("data"):
        load()
    time.sleep(0.01)
    trainprof.step()
"""


def record(trainprof, name, heading="", extra="pass"):
    script = trainprof.folder / f"{name}-code" / "train.py"
    script.parent.mkdir()
    script.write_text(SCRIPT.format(heading=heading, extra=extra))
    result = trainprof("run", "-o", name, "--", sys.executable, script)
    assert result.returncode == 0, result.stderr
    return name


def test_an_added_line_is_named_and_those_that_it_moved_are_not(trainprof):
    before = record(trainprof, "before")
    after = record(
        trainprof,
        "after",
        "import select\n\n",
        "[*(select.select([], [], [], 0.05) for _ in range(2))]",
    )

    def lines(*paths):
        return json.loads(trainprof("diff", "--json", *paths).stdout)["lines"]

    added, *others = lines(before, after)
    assert added["file"].endswith("after-code/train.py")
    assert (added["line"], added["before_line"], added["after_line"]) == (6, None, 6)
    assert (added["function"], added["phase"], added["process"]) == ("load", "data", "rank")
    assert added["before"] == 0 < added["after"] == added["change"]
    # A busy host may stretch the other sleeps, but none is new or gone.
    assert all(each["before_line"] and each["after_line"] for each in others)
    removed = lines(after, before)[0]
    assert (removed["line"], removed["after_line"], removed["after"]) == (6, None, 0)
    assert lines(after, after) == []
    shown = trainprof("diff", before, after).stdout
    assert re.search(r"^train\.py:6 in load +- +[\d.]+ ms +\+[\d.]+ ms +data$", shown, re.M), shown
