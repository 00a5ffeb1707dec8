"""Runs in every Python of a job: waits for PyTorch, then gives way to the real sitecustomize.

Any Python from 2.7 on must get through this file, and it adds to the start of each of them.
"""

import os
import sys

if sys.version_info >= (3, 7) and os.environ.get("TRAINPROF_PROBE"):
    import _trainprof_imports  # noqa: F401

# Another tool's sitecustomize may pass on to the next one as this does, and so run this file again.
_running = vars(sys).setdefault("_trainprof_running_sitecustomize", [])

# Nested runs put this folder, or another installation's, on the path more than once.
_folders = []  # type: list[str]
_is_after_ours = False
for _folder in sys.path:
    _prefix = os.path.join(_folder, "")
    if os.path.exists(_prefix + "_trainprof_imports.py"):
        _is_after_ours = True
    elif _is_after_ours and not any(f.startswith(_prefix + "sitecustomize") for f in _running):
        _folders.append(_folder)

# Whatever the shadowed module raises is left to `site`, as if this file were not here.
if sys.version_info >= (3, 5):  # noqa: UP036
    # What importlib.util does, without the milliseconds that importing it takes.
    _finder = sys.modules["_frozen_importlib_external"].PathFinder
    _spec = _finder.find_spec("sitecustomize", _folders)
    if _spec is not None:
        _running.append(_spec.origin or "")
        try:
            sys.modules["_frozen_importlib"]._load_unlocked(_spec)
        finally:
            _running.pop()
else:
    import imp

    # Python 2 empties a module once nothing refers to it.
    _this_module = sys.modules.pop("sitecustomize", None)
    imp.load_module("sitecustomize", *imp.find_module("sitecustomize", _folders))
