"""A job of two nodes that are started by hand, each in a network namespace."""

import json

from harness import PROGRAM, RANK, TIMEOUT, TOKEN, prose, wait_until

PORT = 29777


class Job:
    """Two scripted ranks on each of node1 and node2."""

    def __init__(self, trainprof, hosts):
        self.trainprof = trainprof
        self.hosts = hosts
        self.processes = {}
        self.folders = {}

    def start_node(self, node, script, options="", folder="run", program=RANK, **how):
        self.folders[node] = self.trainprof.folder / folder
        self.processes[node] = self.hosts[node].start(
            self.trainprof,
            *(PROGRAM, "run", "-o", folder, "--session", "job", "--step-range", "step"),
            *("--nnodes", 2, "--node-rank", node, "--nproc-per-node", 2),
            *("--master-addr", "node1", "--control-port", PORT),
            *options.split(),
            *("--", program, *script.split()),
            **how,
        )

    def start(self, script, options=""):
        for node in (0, 1):
            self.start_node(node, script, options)

    def start_apart(self, script, options=""):
        for node, folder in enumerate("ab"):
            self.start_node(node, script, options, folder, env=TOKEN)

    def ask(self, node, *words):
        return self.hosts[node].trainprof(self.trainprof, *words)

    def status(self, node=0):
        answer = self.ask(node, "status", "--json")
        assert answer.returncode == 0, answer.stderr
        return json.loads(answer.stdout)

    def node_states(self, node=0):
        return [each["state"] for each in self.status(node)["nodes"]]

    def meet(self, tag):
        """Waits until all ranks pause at `tag`, and the nodes have found each other."""
        pids = self.trainprof.paused(tag, 4)
        wait_until(lambda: self.node_states() == ["reached"] * 2, "the nodes meet")
        return pids

    def finish(self, tag="go", exit_code=0):
        """Returns what each node printed."""
        self.trainprof.resume(tag)
        printed = []
        for _, process in sorted(self.processes.items()):
            printed.append(prose(process.communicate(timeout=TIMEOUT)[1]))
            assert process.returncode == exit_code, printed[-1]
        return printed

    def summary(self, node=0):
        return json.loads((self.folders[node] / "summary.json").read_text())

    def merged(self):
        result = self.trainprof("report", "--json", *self.folders.values())
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)
