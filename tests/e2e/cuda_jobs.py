"""Runs cuda_rank on the stand-ins for CUDA, or on a real GPU where TRAINPROF_TEST_GPU is set."""

import os

import pytest
from harness import BUILD

CUDA_RANK = BUILD / "tests" / "cuda_rank"
HAS_GPU = bool(os.environ.get("TRAINPROF_TEST_GPU"))
SPIN = "spin(unsigned long long)"


def use_stand_ins(trainprof, *names):
    if not CUDA_RANK.exists():
        pytest.skip("the stand-ins for CUDA need NVIDIA's headers")
    folders = [str(BUILD / "tests" / "stand_ins" / name) for name in ("cuda", "nvml", *names)]
    trainprof.env["LD_LIBRARY_PATH"] = ":".join(folders)


def kernel_counts(rank):
    return {kernel["name"]: kernel["count"] for kernel in rank["kernels"]}


def spins(rank):
    return kernel_counts(rank).get(SPIN, 0)


def notes(report):
    return " ".join(report["notes"])
