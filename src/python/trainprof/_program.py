"""Asks the `trainprof` program, the one home of layouts, FLOP counts and devices' peaks."""

from __future__ import annotations

import os
from typing import Any

_READING_LIMIT_SECONDS = 300


def _path() -> str:
    package = os.path.dirname(os.path.realpath(__file__))
    beside = os.path.normpath(os.path.join(package, "../../../../bin/trainprof"))
    return os.environ.get("TRAINPROF_PROGRAM") or beside


def ask(command: str, options: dict[str, object]) -> Any:
    """The JSON answer. An option that is True is a switch; a refusal is a ValueError."""
    # Not at the top: every job imports this package, and few come here.
    import json
    import subprocess

    words = [f"--{name}" if v is True else f"--{name}={v}" for name, v in options.items()]
    result = subprocess.run(
        [_path(), command, "--json", *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode != 0 or not result.stdout:  # the status is lost if SIGCHLD is ignored
        raise ValueError(result.stderr.strip() or f"trainprof {command}: exit {result.returncode}")
    return json.loads(result.stdout)


def run_folder() -> str:
    import json

    return str(json.loads(os.environ["TRAINPROF_TORCH"])["folder"])


def report(option: str) -> Any:
    """What `trainprof report` says of this rank's run so far; a ValueError if it cannot."""
    import json
    import subprocess

    try:
        result = subprocess.run(
            [_path(), "report", run_folder(), option],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_READING_LIMIT_SECONDS,
            check=False,
        )
    except (OSError, KeyError, subprocess.TimeoutExpired) as error:
        raise ValueError(ascii(error)) from error
    if not result.stdout:
        raise ValueError(result.stderr.decode(errors="replace").strip())
    return json.loads(result.stdout)
