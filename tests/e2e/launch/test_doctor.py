"""trainprof doctor, on this machine as it is, and with stand-ins for a GPU's libraries."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import nvidia
import pytest
from cuda_jobs import use_simulated_driver
from harness import PROGRAM, prose, tool
from simulated_gpu import CUDA_PYTHON, LIBRARIES, use_simulated_gpu


@pytest.fixture
def programs(trainprof):
    """The doctor's whole PATH, which is empty at first."""
    folder = trainprof.folder / "programs"
    folder.mkdir()
    trainprof.env["PATH"] = str(folder)
    trainprof.env["CUDA_VISIBLE_DEVICES"] = ""
    return folder


@pytest.fixture
def gpu(trainprof, programs):
    use_simulated_driver(trainprof, "cupti")
    trainprof.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"


def examine(trainprof, exit_code=0, **env):
    result = trainprof("doctor", "--json", env=env)
    assert (result.returncode, result.stderr) == (exit_code, ""), result.stdout
    answer = json.loads(result.stdout)
    assert answer["ok"] == (exit_code == 0)
    return {check["name"]: check for check in answer["checks"]}


def add_script(programs, name, text):
    (programs / name).write_text(f"#!/bin/sh\n{text}\n")
    (programs / name).chmod(0o755)


def test_a_machine_without_a_gpu_is_well_and_nothing_is_left_behind(trainprof, programs):
    (programs / "nsys").symlink_to(tool("nsys"))
    add_script(programs, "python3", f'pwd > "{programs}/scratch"; exec "{sys.executable}" "$@"')
    torch_version = pytest.importorskip("torch").__version__
    cupti = nvidia.library("libcupti.so.13")
    checks = examine(trainprof, TRAINPROF_CUPTI=str(cupti))
    assert checks["driver"]["status"] == "absent"
    for name in ("trainprof", "cupti", "injection", "nsys", "python", "stacks", "runtime"):
        assert checks[name]["status"] == "ok", checks[name]
    assert checks["python"]["facts"]["torch"].startswith(torch_version)
    assert "steps and phases" in checks["python"]["summary"]
    assert checks["cupti"]["summary"].startswith(f"for CUDA 13 ({cupti})")
    assert checks["nsys"]["facts"]["version"] in subprocess.getoutput("nsys --version")
    assert os.listdir(trainprof.folder) == ["programs"]
    assert list(trainprof.runtime.glob("*/*")) == []
    assert not Path((programs / "scratch").read_text().strip()).exists()


@pytest.mark.usefixtures("gpu")
def test_a_sound_gpu_machine_is_described_within_80_columns(trainprof):
    checks = examine(trainprof)
    assert [checks[name]["status"] for name in ("driver", "cupti", "nvml")] == ["ok"] * 3
    assert checks["driver"]["facts"] == {"version": "13.2", "gpus": "3"}
    assert checks["nvml"]["facts"]["gpu.1.uuid"] == "GPU-1"
    text = trainprof("doctor").stdout
    assert "agreed to trace kernels" in text
    assert "GPU 2: Stand-in GPU; no utilization (Not Supported)" in prose(text)
    assert all(len(line) <= 80 or len(line.split()) == 1 for line in text.splitlines())


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    ("fault", "name", "status", "words"),
    [
        ("CUDA_VISIBLE_DEVICES=", "driver", "absent", 'CUDA_VISIBLE_DEVICES is ""'),
        ("SIMGPU_INIT_ERROR=34", "driver", "warning", "stubs folder"),
        ("SIMGPU_INIT_ERROR=802", "driver", "failed", "NOT_READY (802) Start the nvidia-fabric"),
        ("SIMGPU_INIT_ERROR=803", "driver", "failed", "reboot"),
        ("SIMGPU_CUPTI_VERSION=28", "cupti", "ok", "for CUDA 12"),
        ("SIMGPU_CUPTI_VERSION=140000", "cupti", "failed", "--backend torch"),
        ("SIMGPU_CUPTI_VERSION=130000", "cupti", "warning", "TRAINPROF_FORCE_CUPTI=1"),
        ("SIMGPU_CUPTI_TAKEN=1", "cupti", "failed", "cuptiSubscribe gives an error (39)"),
        ("TRAINPROF_CUPTI=/absent.so", "cupti", "warning", "/absent.so: cannot open"),
        ("SIMGPU_NVML=nvmlInit_v2=18", "nvml", "failed", "reboot"),
        ("SIMGPU_NVML=nvmlInit_v2=crash", "nvml", "failed", "crashed with SIGABRT"),
        ("SIMGPU_NVML=nvmlDeviceGetPowerUsage=15", "nvml", "failed", "no power (GPU is lost)"),
        ("CUDA_INJECTION64_PATH=/other.so", "injection", "warning", "Unset the variable"),
        ("TRAINPROF_RUNTIME_DIR=/absent", "runtime", "failed", "point TRAINPROF_RUNTIME_DIR"),
    ],
)
def test_a_fault_is_named_with_how_to_mend_it(trainprof, fault, name, status, words):
    check = examine(trainprof, int(status == "failed"), **dict([fault.split("=", 1)]))[name]
    assert check["status"] == status
    assert words in f"{check['summary']} {check['advice']}"


def test_a_sandbox_that_forbids_reading_memory_is_named(trainprof, programs):
    refusal = ["-e", "trace=process_vm_readv", "-e", "inject=process_vm_readv:error=EPERM"]
    command = [tool("strace"), "-f", "-o", os.devnull, *refusal, PROGRAM, "doctor"]
    options = {"cwd": trainprof.folder, "env": trainprof.env, "capture_output": True, "text": True}
    text = prose(subprocess.run(command, **options).stdout)
    assert "stacks warning sampling stacks costs more here: process_vm_readv" in text
    assert "--cap-add SYS_PTRACE" in text


def test_a_preloaded_cupti_is_tried_in_place_of_pytorchs(trainprof):
    use_simulated_gpu(trainprof, log=False)
    trainprof.env["PATH"] = str(Path(CUDA_PYTHON).parent)
    cupti = examine(trainprof)["cupti"]
    assert cupti["facts"]["path"] == str(LIBRARIES / "cupti" / "libcupti.so.13")
    assert "agreed to trace kernels" in cupti["summary"]


@pytest.mark.usefixtures("gpu")
def test_a_driver_that_hangs_is_given_up(trainprof):
    checks = examine(trainprof, 1, SIMGPU_NVML="nvmlInit_v2=hang", TRAINPROF_DOCTOR_TIMEOUT="2")
    assert checks["nvml"]["summary"] == "no answer within 2 s"
    refused = trainprof("doctor", env={"TRAINPROF_DOCTOR_TIMEOUT": "soon"})
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "TRAINPROF_DOCTOR_TIMEOUT" in refused.stderr


def test_python_without_pytorch_is_tried_too(trainprof, programs):
    venv.create(trainprof.folder / "empty", symlinks=True)
    add_script(programs, "python3", f'exec "{trainprof.folder}/empty/bin/python" "$@"')
    check = examine(trainprof)["python"]
    assert (check["status"], "no PyTorch" in check["summary"]) == ("ok", True)


def test_hooks_that_are_not_installed_are_found_out(trainprof, programs):
    pytest.importorskip("torch")
    add_script(programs, "python3", f'unset TRAINPROF_PROBE; exec "{sys.executable}" "$@"')
    assert "No step was recorded." in examine(trainprof, 1)["python"]["summary"]


def test_a_hook_that_fails_is_named(trainprof, programs):
    pytest.importorskip("torch")
    (programs / "changed.py").write_text(
        "import runpy, sys\n"
        "def change(): del sys.modules['torch'].amp.GradScaler.step\n"
        "sys.modules['trainprof._imports']._callbacks['torch'].insert(0, change)\n"
        "runpy.run_module('trainprof._doctor', run_name='__main__')\n"
    )
    add_script(programs, "python3", f'exec "{sys.executable}" "{programs}/changed.py"')
    assert "hook for GradScaler failed" in examine(trainprof, 1)["python"]["summary"]


def test_the_words_of_a_broken_program_are_quoted_as_text(trainprof, programs):
    for name in ("python3", "nsys"):
        add_script(programs, name, r"printf 'first\nbad \033[2J\n' >&2; exit 3")
    result = trainprof("doctor")
    assert (result.returncode, prose(result.stdout).count(r": bad \x1b[2J")) == (1, 2)


def test_a_program_without_its_libraries_fails(trainprof, programs):
    (programs / "bin").mkdir()
    alone = shutil.copy(PROGRAM, programs / "bin")
    result = subprocess.run([alone, "doctor"], env=trainprof.env, capture_output=True, text=True)
    assert (result.returncode, "side by side" in prose(result.stdout)) == (1, True)
