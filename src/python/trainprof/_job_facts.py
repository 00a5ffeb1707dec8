"""Finds the parallel layout, the model's size and each step's tokens in the running job."""

from __future__ import annotations

from typing import Any


def hook_job_facts(torch: Any) -> None:
    pass
