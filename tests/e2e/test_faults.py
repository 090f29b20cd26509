"""A fault ends the whole job with one message, and leaves the last checkpoint whole."""

import os
import signal
import time
from pathlib import Path

import pytest
from launching import (
    ENDLESS,
    LOCAL_MPI,
    background,
    eventually,
    mock_gpus,
    process_of,
    saved_iterations,
    training,
)
from support import (
    SANITIZED,
    SLOW,
    command,
    environment,
    messages,
    refused,
    regression,
    result,
    run,
    write_regression,
)

ON_CPU, ON_GPU = f"{ENDLESS} --device cpu", f"{ENDLESS} --device gpu"
KEEPS_SAVING = "--iterations 10000000 --checkpoint-every 0.05 -o model.h5"
ON_ONE_GPU = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    write_regression("data.h5", regression(2000))


def assert_resumes():
    saved = saved_iterations()
    run(f"train {ON_CPU} --resume --wall-time 0.5", status=75)
    assert saved_iterations() >= saved


def assert_one_message(finish, *words):
    status, log = finish()
    assert status == 1, log
    [message] = messages(log)
    assert all(word in message for word in words), log
    assert_resumes()


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_dies_ends_the_job(rank):
    with training(ON_CPU, 2) as finish:
        os.kill(process_of(rank), signal.SIGKILL)
        status, log = finish()
        assert process_of(1 - rank) is None
    assert status not in (0, 75) and "signal 9" in log.lower() and not messages(log), log
    assert_resumes()


def test_a_rank_that_freezes_ends_the_job():
    with training(ON_CPU, 3, {"MARQ_MPI_TIMEOUT": "2"}) as finish:
        os.kill(process_of(1), signal.SIGSTOP)
        assert_one_message(finish, "rank 0 waited", "MARQ_MPI_TIMEOUT")


@pytest.mark.skipif(not SLOW, reason="each waits out the time-out")
@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize(
    "line, sign",
    [
        ("search data.h5 --hidden 30 --folds 4 --iterations 20 --validation 0 -o s", "s/fits.csv"),
        ("som data.h5 --mode online --map 50x50 --iterations 100000 -o m.h5", "m.h5"),
    ],
)
def test_a_frozen_rank_ends_a_search_or_an_online_map(line, sign, rank):
    words = command(f"{line} --device cpu --threads 1 --checkpoint-every 0.05", 2)
    with background(words, {**environment(2), **LOCAL_MPI, "MARQ_MPI_TIMEOUT": "2"}, 2) as finish:
        frozen = eventually(lambda: process_of(rank), "rank")
        eventually(Path(sign).exists, "start")
        os.kill(frozen, signal.SIGSTOP)
        status, log = finish()
    assert status == 1 and len(messages(log)) == 1 and "stalled" in log, log


def test_the_time_out_must_be_a_number():
    refused(f"train {ON_CPU}", "MARQ_MPI_TIMEOUT", "'1h'", env={"MARQ_MPI_TIMEOUT": "1h"})


@pytest.mark.parametrize(
    "fault, gpus, reduce, words",
    [
        ("background", [0, 1, 2], "nccl", ["NCCL failed", "The cable is out"]),
        ("stall", [0, 1, 2], "nccl", ["waited 1 s for a NCCL", "MARQ_NCCL_TIMEOUT"]),
        ("lost", [2], "mpi", ["fell off the bus"]),
    ],
)
def test_a_mock_gpu_or_nccl_that_fails_ends_the_job(fault, gpus, reduce, words):
    env = {**mock_gpus(nccl=reduce == "nccl"), "MARQ_NCCL_TIMEOUT": "1"}
    with training(f"{ON_GPU} --reduce {reduce}", 3, env) as finish:
        for gpu in gpus:
            Path(f"fault-{gpu}").write_text(fault)
        assert_one_message(finish, *words)


def test_a_stall_of_one_mock_gpu_ends_a_map():
    line = "som data.h5 --map 9x9 --iterations 10000000 --checkpoint-every 0.05 -o m.h5"
    env = {**environment(2), **LOCAL_MPI, **mock_gpus(nccl=True), "MARQ_NCCL_TIMEOUT": "1"}
    with background(command(f"{line} --device gpu --reduce nccl", 2), env, 2) as finish:
        eventually(Path("m.h5").exists, "checkpoint")
        Path("fault-1").write_text("stall")
        status, log = finish()
    assert status == 1 and len(messages(log)) == 1 and "MARQ_NCCL_TIMEOUT" in log, log


def assert_refused_with_checkpoint_kept(line, *words, **options):
    run(f"train {line} --device cpu --wall-time 1", status=75)
    saved = Path("model.h5").read_bytes()
    refused(f"train {line} --resume", *words, status=1, ranks=2, **options)
    assert Path("model.h5").read_bytes() == saved


def test_a_mock_gpu_that_is_full_ends_the_job():
    Path("fault-1").write_text("full")
    line = f"{ON_GPU} --reduce mpi"
    assert_refused_with_checkpoint_kept(line, "GPU is out of memory", env=mock_gpus())


def test_a_rank_that_runs_out_of_memory_ends_the_job():
    """Ten million weights need 400 MB and more, and rank 1 may have 300."""
    limit = '[ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 ] || ulimit -d 300000; exec "$@"'
    run(f"train {ON_CPU} --wall-time 0.5", status=75)
    saved = Path("model.h5").read_bytes()
    line = f"train {ON_CPU} --hidden 3200,3200 --overwrite"
    refused(line, "out of memory", status=1, ranks=2, wrapper=["sh", "-c", limit, "sh"])
    assert Path("model.h5").read_bytes() == saved


@pytest.mark.skipif(not SLOW or SANITIZED, reason="many runs, under limits that ASan exceeds")
def test_memory_may_run_out_at_any_stage_of_a_checkpoint():
    line = "train data.h5 --device cpu --threads 1 --method adam --hidden 1500,1500 -o m.h5"
    statuses = set()
    for megabytes in range(100, 520, 15):
        limited = ["sh", "-c", f'ulimit -v {megabytes}000 && exec "$@"', "sh"]
        done = run(f"{line} --overwrite --wall-time 1e-9", status=None, wrapper=limited)
        [message] = messages(done.stderr)
        assert done.returncode == 75 or "memory" in message
        statuses.add(done.returncode)
    assert {1, 75} <= statuses <= {1, 2, 75}


@pytest.mark.gpu
@pytest.mark.parametrize(
    "line",
    [
        f"train {ENDLESS}",
        "train data.h5 --method adam --batch 500 --validation 0 " + KEEPS_SAVING,
        "som data.h5 --map 9x9 " + KEEPS_SAVING,
    ],
    ids=["rprop", "adam", "map"],
)
def test_real_nccl_times_out_when_a_rank_freezes(line):
    """A rank that freezes between two of NCCL's collectives is left to MPI's time-out, so it is
    let go again until NCCL's is met."""
    own_host = ["sh", "-c", 'NCCL_HOSTID=host$$ exec "$@"', "sh"]
    env = {**environment(2), **LOCAL_MPI, **ON_ONE_GPU, "MARQ_NCCL_TIMEOUT": "3"}
    with background(command(f"{line} --device gpu --reduce nccl", 2, own_host), env, 2) as finish:
        eventually(Path("model.h5").exists, "checkpoint")
        frozen = process_of(1)

        def gives_up():
            os.kill(frozen, signal.SIGCONT)
            time.sleep(0.2)
            os.kill(frozen, signal.SIGSTOP)
            time.sleep(5)
            return messages(Path("log").read_text())

        eventually(gives_up, "time-out", 60)
        status, log = finish()
    assert status == 1 and len(messages(log)) == 1 and "MARQ_NCCL_TIMEOUT" in log, log
    assert result("inspect model.h5")["unfinished"]
