"""What the tests of faults, hosts and Slurm share: runs in the background, and a mock GPU."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import BUILD, MARQ, command, environment, result

MOCKS = BUILD / "tests/ranks/mock"
# Never ends, and takes little memory. Rprop goes on while its gradient is not exactly 0.
ENDLESS = (
    "data.h5 --method rprop --hidden 30,30 --iterations 100000000 --validation 0 --min-gradient 0 "
    "--threads 1 --checkpoint-every 0.05 -o model.h5"
)
# Open MPI cannot see that mock hosts and nodes have fewer cores than ranks.
YIELDING = {"OMPI_MCA_mpi_yield_when_idle": "1"}
LOCAL_MPI = {**YIELDING, "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}


def mock_gpus(nccl=False):
    """The environment in which `--device gpu` finds tests/ranks/mock_gpu.c."""
    for name in ["libmarq-cuda.so", *["libnccl.so.2"] * nccl]:
        if not (MOCKS / name).exists():
            pytest.skip(f"this build has no mock {name}")
    return {"LD_LIBRARY_PATH": f"{MOCKS}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}


def eventually(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"no {what}"
        time.sleep(0.05)
    return value


def saved_iterations(path="model.h5"):
    """Of a checkpoint, which must be whole."""
    report = result(f"inspect {path}")
    assert report["unfinished"]
    return report["result"]["iterations"]


def process_of(rank, folder="."):
    """The rank that works in this folder."""
    marks = {f"{name}={rank}".encode() for name in ("OMPI_COMM_WORLD_RANK", "PMIX_RANK")}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            ours = (process / "cwd").samefile(folder) and (process / "exe").samefile(MARQ)
            if ours and marks & set((process / "environ").read_bytes().split(b"\0")):
                return int(process.name)
    return None


@contextlib.contextmanager
def background(words, env, ranks):
    """Gives a function that waits for the end, and returns the status and the log."""
    with open("log", "w") as log:
        job = subprocess.Popen(words, stdout=log, stderr=log, stdin=subprocess.DEVNULL, env=env)
    try:
        yield lambda: (job.wait(120), Path("log").read_text())
    finally:
        for left in filter(None, map(process_of, range(ranks))):
            with contextlib.suppress(ProcessLookupError):
                os.kill(left, signal.SIGKILL)
        job.kill()
        job.wait()


@contextlib.contextmanager
def training(line, ranks, env=None, wrapper=()):
    """The same for `marq train`, once it has a checkpoint."""
    settings = {**environment(ranks), **LOCAL_MPI, **(env or {})}
    with background(command(f"train {line}", ranks, wrapper), settings, ranks) as finish:
        eventually(Path("model.h5").exists, "checkpoint")
        yield finish
