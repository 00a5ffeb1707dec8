"""Lines of code of a Python job on two nodes that share no folder."""

import sys

from harness import TOKEN, wait_until
from live import WAITING_IN_TURN


def test_either_node_tells_every_ranks_line_and_the_report_how_to_get_the_rest(job, trainprof):
    (trainprof.folder / "train.py").write_text(WAITING_IN_TURN)
    for node, folder in enumerate("ab"):
        job.start_node(node, "train.py", folder=folder, program=sys.executable, env=TOKEN)

    def functions(node):
        if job.ask(node, "status").returncode != 0:
            return None
        return [(rank["present_line"] or {}).get("function") for rank in job.status(node)["ranks"]]

    wait_until(lambda: functions(0) == ["first"] * 4, "the leader has every line")
    trainprof.resume("first.3")
    moved_on = ["first"] * 3 + ["second"]
    wait_until(lambda: functions(0) == functions(1) == moved_on, "rank 3 has moved on")
    for rank in range(3):
        trainprof.resume(f"first.{rank}")
    job.finish()
    assert "For lines of code, " in " ".join(job.summary()["notes"])
    page = (job.folders[0] / "report.html").read_text()
    assert "The samples of ranks 2-3 are in other nodes' folders." in page
