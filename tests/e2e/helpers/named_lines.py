"""Compares hotspots with the lines that a workload has named by a comment at their end."""

from pathlib import Path


def line_named(script, name):
    (number,) = (
        number
        for number, text in enumerate(script.read_text().splitlines(), start=1)
        if text.endswith(f"  # {name}")
    )
    return script.name, number


def place(frame):
    return Path(frame["file"]).name, frame["line"]


def first_in(report, phase):
    return next(spot for spot in report["hotspots"] if spot["phase"] == phase)
