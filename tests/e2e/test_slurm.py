"""The scripts in jobs/, under a real Slurm."""

import os
import re
import signal
from pathlib import Path

import pytest
import slurm as private
from exports import execute
from launching import ENDLESS, eventually, mock_gpus, process_of, saved_iterations
from slurm import log
from support import BUILD, ROOT, messages, regression, result, slow, write_regression

SMALL = "--cpus-per-task 1"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not private.is_installed():
        pytest.skip("needs slurmctld, slurmd and Slurm's commands")
    if not private.own_address().startswith("127."):
        pytest.skip("this Slurm has no authentication, and the host's name is not on loopback")
    with private.running(tmp_path_factory.mktemp("slurm")) as started:
        yield started


@pytest.fixture
def slurm(cluster, in_empty_folder):
    write_regression("data.h5", regression(2000))
    yield cluster
    print(log())
    cluster.clear()


def await_checkpoint():
    eventually(Path("model.h5").exists, "checkpoint")


@pytest.mark.parametrize("script", sorted(path.name for path in ROOT.glob("jobs/*.sbatch")))
def test_each_script_asks_to_be_warned_and_requeued(script):
    """Slurm reads no options after the first command."""
    opening = re.match(r"(#.*\n|\n)*", (ROOT / "jobs" / script).read_text())[0].splitlines()
    assert {"#SBATCH --signal=B:USR1@60", "#SBATCH --requeue"} <= set(opening)


@pytest.mark.parametrize(
    "launcher, signalling",
    [
        ("srun", "--batch --signal USR1"),
        ("mpirun", "--batch --signal TERM"),
        pytest.param("mpirun", "--batch --signal USR1", marks=slow),
        pytest.param("srun", "--full --signal TERM", marks=slow),
    ],
)
def test_a_signal_saves_requeues_and_resumes_and_a_dead_rank_ends_the_job(
    slurm, launcher, signalling
):
    env = {"MARQ_LAUNCHER": "mpirun"} if launcher == "mpirun" else {}
    job = slurm.submit(f"{SMALL} --time 20", "cpu.sbatch", f"train {ENDLESS}", env)
    await_checkpoint()
    slurm.run(f"scancel {signalling} {job}")
    eventually(lambda: "requeueing" in log(), "requeue")
    assert "--resume goes on from model.h5" in log()
    saved = saved_iterations()
    eventually(lambda: "start 2" in log(), "second start")
    eventually(lambda: saved_iterations() > saved, "progress after the requeue")
    assert re.search(rf"resum.*\b{saved}\b", log().split("start 2")[1].split("\n", 1)[1])
    assert log().count("2 ranks on 1 host") == 2
    assert 1020 < int(re.search(rf": {launcher} .* --wall-time (\d+)", log())[1]) <= 1080

    os.kill(process_of(1), signal.SIGKILL)
    state, status, restarts = slurm.finish(job)
    assert (state, restarts) == ("FAILED", 1) and status not in (0, 75)
    assert "a rank was killed" in log() and len(messages(log())) == 1
    assert saved_iterations() > saved


def test_a_gpu_job_is_requeued_until_it_is_done_and_overwrites_only_once(slurm):
    line = f"train {ENDLESS} --time-limit 1.6 --wall-time 1.5 --overwrite"
    state, status, restarts = slurm.finish(slurm.submit("", "gpu.sbatch", line, mock_gpus()))
    assert (state, status) == ("COMPLETED", 0) and restarts >= 1
    report = result("inspect model.h5")["result"]
    assert (report["stop"], report["device"]) == ("time", "gpu")


def test_a_cancelled_job_saves_and_is_not_requeued(slurm):
    line = f"train {ENDLESS} --checkpoint-every 1000 --reduce mpi"
    job = slurm.submit("--nodes 1", "nodes.sbatch", line, mock_gpus())
    eventually(lambda: "iteration 0" in log(), "training")
    slurm.run(f"scancel {job}")
    assert slurm.finish(job)[::2] == ("CANCELLED", 0)
    assert "4 ranks on 1 host and 4 GPUs" in log() and saved_iterations() >= 0


def test_a_search_runs_to_its_end(slurm):
    line = "search data.h5 --hidden 2:3 --iterations 3 --threads 1 --device cpu -o study"
    assert slurm.finish(slurm.submit("", "search.sbatch", line)) == ("COMPLETED", 0, 0)
    assert "10 fits" in log() and "4 CPU ranks" in log() and Path("study/best.h5").exists()


@pytest.mark.parametrize(
    "line, words", [("train data.h5", "give -o"), ("train absent.h5 -o model.h5", "absent.h5")]
)
def test_a_mistake_is_not_requeued(slurm, line, words):
    assert slurm.finish(slurm.submit(SMALL, "cpu.sbatch", line)) == ("FAILED", 2, 0)
    assert words in log()


def test_an_installed_script_runs_its_own_program(slurm):
    execute("cmake --install", BUILD, "--component", "main", "--prefix", Path("first").resolve())
    prefix = Path("first").rename("moved").resolve()
    script = prefix / "share/marq/jobs/cpu.sbatch"
    job = slurm.submit(f"{SMALL} --ntasks-per-node 1", script, "--version", {"MARQ": ""})
    assert slurm.finish(job) == ("COMPLETED", 0, 0)
    assert (prefix / "bin/marq").samefile(re.search(r"(\S+) --version", log())[1])


def test_nccl_that_fails_ends_the_job(slurm):
    options = "--nodes 1 --ntasks-per-node 2"
    job = slurm.submit(options, "nodes.sbatch", f"train {ENDLESS}", mock_gpus(nccl=True))
    await_checkpoint()
    for gpu in (0, 1):
        Path(f"fault-{gpu}").write_text("background")
    assert slurm.finish(job)[::2] == ("FAILED", 0)
    [message] = messages(log())
    assert "The cable is out" in message and "a rank was killed" not in log()
    assert saved_iterations() >= 0


@slow
def test_a_frozen_rank_ends_the_job(slurm):
    job = slurm.submit(SMALL, "cpu.sbatch", f"train {ENDLESS}", {"MARQ_MPI_TIMEOUT": "1"})
    await_checkpoint()
    os.kill(process_of(1), signal.SIGSTOP)
    assert slurm.finish(job) == ("FAILED", 1, 0)
    [message] = messages(log())
    assert "rank 0 waited" in message and saved_iterations() >= 0


def test_a_dead_rank_ends_a_plain_srun(slurm):
    wrapped = f"srun --mpi=pmix $MARQ train {ENDLESS} --device cpu"
    job = slurm.run(["sbatch", "--parsable", "--output=log", "--ntasks=2", "--wrap", wrapped])
    await_checkpoint()
    os.kill(process_of(0), signal.SIGKILL)
    assert slurm.finish(job)[0] == "FAILED" and saved_iterations() >= 0


@slow
def test_the_time_limit_requeues_the_job(slurm):
    job = slurm.submit(f"{SMALL} --time 1", "cpu.sbatch", f"train {ENDLESS} --time-limit 50")
    state, status, restarts = slurm.finish(job)
    assert (state, status) == ("COMPLETED", 0) and restarts >= 1


def stand_in(script):
    """The environment in which a job runs these shell commands instead of marq."""
    Path("stand-in").write_text(f"#!/bin/sh\n{script}\n")
    Path("stand-in").chmod(0o755)
    return {"MARQ": str(Path("stand-in").resolve())}


def test_all_ranks_start_with_their_variables_whatever_the_site_has_set(slurm):
    Path("profile").write_text(
        "unset SLURM_NTASKS; export MODULE=loaded SLURM_EXPORT_ENV=NONE\n"
        "ldd() { echo libmpich.so.12; }"
    )
    env = {**stand_in('echo "$MODULE"'), "BASH_ENV": "profile", "SQUEUE_PARTITION": "another"}
    options = "--ntasks-per-node 2 --gpus-per-node 2"
    assert slurm.finish(slurm.submit(options, "gpu.sbatch", "train d -o m", env))[1] == 0
    assert log().split().count("loaded") == 2 and re.search("--mpi=pmi2 .* --wall-time", log())


@slow
def test_a_job_that_never_saves_is_not_requeued(slurm):
    env = stand_in('while [ "$1" != --wall-time ]; do shift; done; sleep "$2"; exit 75')
    job = slurm.submit("--time 1 --signal USR1@0", "gpu.sbatch", f"train {ENDLESS}", env)
    assert slurm.finish(job) == ("FAILED", 75, 0) and "longer --time" in log()


@slow
def test_a_task_of_an_array_requeues_itself_alone_and_only_so_often(slurm):
    script = 'echo "$SLURM_ARRAY_TASK_ID" >>starts; [ "$SLURM_ARRAY_TASK_ID" = 1 ] || exit 75'
    env = {**stand_in(script), "MARQ_REQUEUES": "1"}
    slurm.finish(slurm.submit("--array 1-2", "gpu.sbatch", f"train {ENDLESS}", env))
    assert sorted(Path("starts").read_text().split()) == ["1", "2", "2"]
    assert "which is MARQ_REQUEUES" in log()


@slow
def test_scaling_is_measured_in_a_job(slurm):
    line = "measure --scale 0.02 --workloads rprop -o runs.json"
    assert slurm.finish(slurm.submit("--ntasks 2", "scaling.py", line)) == ("COMPLETED", 0, 0)
    assert Path("runs.json").read_text().count('"ranks": 2') == 2
