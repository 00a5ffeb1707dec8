"""Hooks PyTorch once a job imports it. Until then, the package itself is not loaded.

Importing this module is what starts the watch. sitecustomize.py also knows its own folders by it.
"""

import sys


def _hook_pytorch() -> None:
    try:
        from trainprof._probe import load_error

        if load_error is not None:
            raise ImportError(load_error)
        from trainprof._hooks._install import install

        install()
    except Exception as error:
        if sys.stderr is not None:
            sys.stderr.write(f"trainprof: PyTorch is not profiled in {sys.executable}: {error}\n")


def _load_without_package(name: str) -> None:
    # What importlib.util does, without the milliseconds that importing it takes.
    finder = sys.modules["_frozen_importlib_external"].PathFinder
    spec = finder.find_spec(name, [__file__.rpartition("/")[0] + "/trainprof"])
    sys.modules["_frozen_importlib"]._load_unlocked(spec)


if "trainprof._imports" not in sys.modules:
    _load_without_package("trainprof._imports")
sys.modules["trainprof._imports"].when_imported("torch", _hook_pytorch)
