"""What pip builds trainprof with: scikit-build-core, inside the toolchain of environment.yml.

So `pip install` needs no root and no compiler, and its wheel runs on glibc 2.28. With
`-C toolchain=system`, the machine's own compiler and libraries are used.
"""

from __future__ import annotations

import asyncio
import os
import platform
import re
import subprocess
import tempfile
from typing import Any

from scikit_build_core import build as scikit_build

build_sdist = scikit_build.build_sdist


def _uses_system(settings: dict[str, Any] | None) -> bool:
    toolchain = (settings or {}).get("toolchain", "conda-forge")
    if toolchain not in ("conda-forge", "system"):
        raise SystemExit(f"toolchain={toolchain} is neither conda-forge nor system")
    return bool(toolchain == "system")


def _fetch_toolchain(folder: str) -> None:
    import conda_create
    import yaml

    with open("environment.yml", encoding="utf-8") as file:
        specs = yaml.safe_load(file)["dependencies"]
    if platform.machine() == "aarch64":
        specs = [spec.replace("linux-64", "linux-aarch64") for spec in specs]
    os.environ["CONDA_OVERRIDE_GLIBC"] = "2.28"
    try:
        asyncio.run(conda_create.create(folder, specs, no_deps=False))
    except Exception as error:
        raise SystemExit(
            f"Cannot fetch the compiler and libraries from conda-forge: {error}\n"
            "To build with this machine's own, see docs/install.md and give -C toolchain=system."
        ) from error
    os.environ["PATH"] = f"{folder}/bin{os.pathsep}{os.environ['PATH']}"
    os.environ.update(CC=f"{folder}/bin/gcc", CXX=f"{folder}/bin/g++")
    # They were meant for another compiler, or another environment's libraries.
    for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS", "CMAKE_PREFIX_PATH"):
        os.environ.pop(name, None)


def _wheel_tag() -> str:
    """All but glibc is in the wheel, so the version that the compiler has decides where it runs."""
    compile_nothing = f"{os.environ.get('CC', 'cc')} -E -dM -include features.h -x c /dev/null"
    minor = re.search(r"__GLIBC_MINOR__ (\d+)", subprocess.getoutput(compile_nothing))
    if minor is None:
        raise SystemExit("trainprof needs Linux with glibc, and a C compiler that works")
    return f"cp39-abi3-manylinux_2_{minor[1]}_{platform.machine()}"


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    if platform.system() != "Linux":
        raise SystemExit("trainprof runs on Linux only")
    # Even the metadata, which is made before any toolchain is fetched, needs CMake.
    missing = scikit_build.get_requires_for_build_wheel()
    if _uses_system(config_settings):
        return [*missing, "patchelf", "nvidia-nvtx-cu12"]
    return [*missing, "py-rattler>=0.25,<0.31", "PyYAML"]


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: dict[str, Any] | None = None
) -> str:
    return str(scikit_build.prepare_metadata_for_build_wheel(metadata_directory))


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = {key: value for key, value in (config_settings or {}).items() if key != "toolchain"}
    with tempfile.TemporaryDirectory(prefix="trainprof-toolchain-") as folder:
        if not _uses_system(config_settings):
            _fetch_toolchain(folder)
        settings.setdefault("wheel.tags", _wheel_tag())
        # Without the earlier metadata, whose tag was made before the compiler was known.
        return str(scikit_build.build_wheel(wheel_directory, settings))
