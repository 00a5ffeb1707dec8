"""Steps, timers and counters for `trainprof run`. Anywhere else, they go nowhere."""

import sys

# An ImportError is what a script that treats trainprof as optional is ready for.
if sys.version_info < (3, 7):  # noqa: UP036
    raise ImportError("trainprof needs Python 3.9 or later")

from trainprof._api import counter, step, timer

__all__ = ["counter", "step", "timer"]
