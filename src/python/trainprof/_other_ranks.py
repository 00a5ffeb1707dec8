"""Gets what the other ranks have measured: from the run if there is one, or else by asking them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Optional

from trainprof import _process
from trainprof._probe import native

Entry = dict[str, Any]
ByRank = list[Optional[Entry]]  # None for a rank that the run does not have

_READING_LIMIT_SECONDS = 300


def gathered(own: Entry) -> list[Entry]:
    """A collective call, if there is a process group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return [own]
    entries = [own] * distributed.get_world_size()
    distributed.all_gather_object(entries, own)
    return entries


def _report(option: str) -> Any:
    program = Path(os.environ["TRAINPROF_PROBE"]).parents[2] / "bin" / "trainprof"
    folder = json.loads(os.environ["TRAINPROF_TORCH"])["folder"]
    done = subprocess.run(
        [str(program), "report", folder, option],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_READING_LIMIT_SECONDS,
        check=False,
    )
    if not done.stdout:
        raise ValueError(done.stderr.decode(errors="replace").strip())
    return json.loads(done.stdout)


def _without(named: dict[str, Entry], *keys: str) -> dict[str, Entry]:
    return {
        name: {key: value for key, value in stats.items() if key not in keys}
        for name, stats in named.items()
    }


def summaries() -> ByRank:
    return [
        None
        if rank["state"] == "missing"
        else {
            "hostname": rank["hostname"],
            "total_time": rank["total_time"],
            "timers": _without(rank["timers"], "p95"),
            "cuda_timers": _without(rank["cuda_timers"], "p95", "percentage"),
            "gpu_memory": rank["gpu_memory"],
            "gpu_temperature": rank["gpu_temperature"],
        }
        for rank in _report("--json")["ranks"]
    ]


def states() -> ByRank:
    return list(_report("--samples"))


def from_run(read: Callable[[], ByRank], own: Entry) -> list[Entry]:
    """Never waits for another rank, and never raises. What is unknown has `own`'s keys, empty."""
    native.identity()  # connects, if this rank has recorded nothing yet
    try:
        entries = read()
    except (OSError, LookupError, ValueError, subprocess.SubprocessError) as error:
        _process.tell(f"The other ranks' telemetry cannot be read from the run: {error!a}.")
        entries = []
    rank, world_size = native.identity()
    rank = max(rank, 0)
    entries += [None] * (max(rank + 1, world_size) - len(entries))
    entries[rank] = own
    if absent := entries.count(None):
        _process.tell(
            f"The tracker's entries for {absent} of {len(entries)} ranks are empty, as the run "
            "has nothing of them. With collective=True, the ranks themselves are asked."
        )
    return [entry or _emptied(own) for entry in entries]


def _emptied(entry: Entry) -> Entry:
    return {
        key: type(value)() if isinstance(value, (dict, list)) else None
        for key, value in entry.items()
    }
