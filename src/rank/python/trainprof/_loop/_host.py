"""The CPUs that a rank may use, and how it runs Python's garbage collector."""

from __future__ import annotations

import gc
import os

from trainprof._hooks._collectives import members_text
from trainprof._probe import native

# Python 3.12 freezes a few hundred objects of its own. Importing PyTorch makes over 100,000.
_FEWEST_FROZEN = 10_000


class Host:
    def __init__(self) -> None:
        self._cpus: set[int] = set()
        self._cpus_text = ""
        self._is_frozen = False
        self._collected_before: tuple[int, int] | None = None

    def end_step(self) -> None:
        # Imports and the first step collect much, which says nothing of the steps to come.
        if self._collected_before is None:
            self._collected_before = native.collection_ns()

    def facts(self) -> dict[str, object]:
        # Counting walks through all frozen objects, so it stops once there are many.
        self._is_frozen = self._is_frozen or gc.get_freeze_count() >= _FEWEST_FROZEN
        cpus = os.sched_getaffinity(0)
        if cpus != self._cpus:
            self._cpus, self._cpus_text = cpus, members_text(list(cpus)) or ""
        facts: dict[str, object] = {
            "host.usable_cpus": len(cpus),
            "host.cpu_affinity": self._cpus_text,
            "gc.automatic": int(gc.isenabled() and gc.get_threshold()[0] > 0),
            "gc.frozen": int(self._is_frozen),
        }
        total_ns, requested_ns = native.collection_ns()
        before = self._collected_before
        if before is not None and total_ns > before[0]:
            share = (requested_ns - before[1]) / (total_ns - before[0])
            facts["gc.explicit_share"] = f"{share:.2f}"
        return facts
