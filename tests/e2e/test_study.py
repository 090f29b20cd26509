"""How a search runs: on threads and ranks, stopped and resumed, and in its folder."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoints import last_rank, started, wait_for, write_noise
from studies import GRID, SAME, assert_same_study, contents, fits, search, table
from support import (
    DEVICE,
    SANITIZED,
    close,
    command,
    environment,
    refused,
    run,
    weights,
    write_csv,
    write_regression,
)

FULL = f"data.csv --weights w --group g --test 0.2 --ensemble 4 {GRID}"


@pytest.fixture
def data(plant):
    people, masses = np.r_[:120] // 4, np.r_[:120] % 3 / 4
    write_csv("data.csv", np.c_[people, masses, plant], "g,w,a,b,c,y")


@pytest.mark.parametrize("ranks, threads", [(1, 4), (2, 1), (3, 2)])
def test_results_do_not_depend_on_ranks_or_threads(data, ranks, threads):
    search(f"{FULL} --threads 1 -o one")
    search(f"{FULL} --threads {threads} -o many", ranks=ranks)
    assert_same_study("many", "one")
    close(weights("many/best.h5"), weights("one/best.h5"), SAME if threads == 1 else 1e-8)


@pytest.mark.parametrize("ranks, each", [(4, 2), (3, 3)])
def test_groups_of_ranks_agree_with_one_rank(data, ranks, each):
    expected = search(f"{FULL} -o one")
    report = search(f"{FULL} --ranks-per-fit {each} -o many", ranks=ranks)
    assert_same_study("many", "one", 1e-8)
    close(weights("many/best.h5"), weights("one/best.h5"))
    close(report["ensemble"]["test"]["rmse"], expected["ensemble"]["test"]["rmse"])


def test_more_ranks_than_fits_and_every_note_once(plant):
    plant[0, 0] = np.nan
    write_csv("plant.csv", plant, "a,b,c,y")
    line = "search plant.csv --folds 2 --iterations 3 --device cpu"
    alone, together = run(line), run(line, ranks=3)
    assert together.stdout.split("search ")[0] == alone.stdout.split("search ")[0]
    assert together.stderr.count("note:") == alone.stderr.count("note:") > 0


def test_threads_that_share_little_memory_keep_their_solver(plant):
    line = "plant.csv --hidden 20 --iterations 5 --device cpu"
    needed = search(f"{line} --threads 1 -o roomy")["model"]["planned_bytes"]
    search(f"{line} --threads 5 --memory {1.3 * needed:.0f} -o tight")
    assert_same_study("tight", "roomy", 0)


NOISY = "noise.h5 --hidden 4:9 --restarts 2 --iterations 60 --validation 0 --threads 1"


def recorded(folder):
    path = Path(folder, "fits.csv")
    return path.read_text().count("\n") - 1 if path.exists() else 0


def stop_midway(line, number, ranks):
    """Signals the last rank once some fits are recorded, and returns the exit status."""
    with started(f"search --device {DEVICE} {line} -o study", ranks) as process:
        assert wait_for(process, lambda: recorded("study") >= 5)
        os.kill(last_rank(), number)
        process.communicate(timeout=100)
    return process.returncode


@pytest.mark.parametrize(
    "number, ranks, each, resuming",
    [
        (signal.SIGKILL, 1, 1, 3),
        (signal.SIGINT, 1, 1, 1),
        (signal.SIGTERM, 3, 1, 2),
        (signal.SIGUSR1, 2, 2, 1),
    ],
)
def test_a_stopped_search_resumes_and_repeats_no_fit(number, ranks, each, resuming):
    write_noise(2000)
    # Fits of unlike lengths, so that a GPU too records some long before the others.
    line = (
        f"{NOISY} --iterations 5"
        if DEVICE == "cpu"
        else f"{NOISY} --iterations 5 --iterations 3000"
    )
    status = stop_midway(f"{line} --ranks-per-fit {each}", number, ranks)
    assert status == (-number if number == signal.SIGKILL else 75)
    before, kept = Path("study/fits.csv").read_text(), recorded("study")
    assert not Path("study/best.h5").exists()
    report = search(f"{line} -o study --resume", ranks=resuming)
    assert report["resumed_fits"] == kept < report["fits"] == len(fits("study"))
    assert Path("study/fits.csv").read_text().startswith(before[: before.rindex("\n")])
    if each == 1 and DEVICE == "cpu":
        search(f"{line} -o whole")
        assert_same_study("study", "whole")


@pytest.mark.parametrize("option", ["", "--halving"])
def test_torn_and_damaged_records_are_made_again(plant, option):
    line = f"plant.csv --hidden 1:6 --folds 3 --iterations 30 --validation 0 --threads 1 {option}"
    total = search(f"{line} -o whole")["fits"]
    assert search(f"{line} -o study --resume")["resumed_fits"] == 0
    records, stored = Path("study/fits.csv"), Path("study/weights.bin")
    lines = records.read_text().splitlines(keepends=True)
    records.write_text("".join(lines[:-3]) + lines[-3][:-4])
    stored.write_bytes(stored.read_bytes()[:-5])
    assert search(f"{line} -o study --resume")["resumed_fits"] == total - 3
    assert_same_study("study", "whole")
    stored.write_bytes(bytes(8) + stored.read_bytes()[8:])
    report = search(f"{line} -o study --resume")
    assert (report["resumed_fits"], report["fits"]) == (total - 1, total)
    assert table("study/folds.csv") == table("whole/folds.csv")
    close(weights("study/best.h5"), weights("whole/best.h5"), SAME)


def test_failed_fits_are_made_again_only_once_their_lines_are_deleted(plant):
    line = f"search plant.csv --device {DEVICE} {GRID} -o study --resume --quiet"
    refused(f"{line} --memory 1K", "no candidate", "memory")
    refused(line, "no candidate", "delete its failed lines")
    records = Path("study/fits.csv")
    records.write_text(records.read_text().splitlines(keepends=True)[0])
    assert "18 fits, " in run(line).stdout
    assert "18 fits (18 from earlier runs), " in run(line).stdout


def test_a_finished_search_can_add_an_ensemble_without_fitting(plant):
    search(f"plant.csv {GRID} -o study")
    Path("plant.csv").rename("moved.csv")
    assert search(f"moved.csv {GRID} -o study --resume --ensemble 3")["resumed_fits"] == 18
    assert Path("study/ensemble.h5").exists()


@pytest.mark.parametrize(
    "line, words",
    [
        (f"plant.csv {GRID}", ["already holds", "--resume"]),
        (f"plant.csv {GRID} --resume --seed 4", ["another search", "--seed is 0 there, and 4"]),
        (f"plant.csv {GRID} --resume --hidden 5", ["another search", "--hidden"]),
        (f"plant.csv {GRID} --resume --test 0.1", ["another search", "--test"]),
        (f"plant.csv {GRID} --ignore a", ["another search", "--ignore is not set there"]),
        (f"changed.csv {GRID} --resume", ["other data"]),
    ],
)
def test_another_search_is_never_overwritten(plant, line, words):
    search(f"plant.csv {GRID} -o study")
    before = contents("study")
    plant[77, 1] += 1e-9
    write_csv("changed.csv", plant, "a,b,c,y")
    refused(f"search {line} -o study", "study", *words)
    assert contents("study") == before


@pytest.mark.parametrize("name", ["results.csv", "fits.csv", "study.json", ".hidden"])
def test_a_folder_of_other_files_is_left_alone(plant, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("precious")
    refused("search plant.csv -o mine --resume", "mine", name)
    assert contents("mine") == {name: b"precious"}


def test_inspect_takes_a_folder_for_its_best_model(plant):
    run("search plant.csv --device cpu --iterations 2 -o study")
    assert run("inspect study").stdout == run("inspect study/best.h5").stdout
    Path("study/best.h5").unlink()
    refused("inspect study", "no best.h5")


def test_two_searches_cannot_share_a_folder(plant):
    search(f"plant.csv {GRID} -o study")
    refused(
        f"search plant.csv {GRID} -o study --resume", "running", wrapper=["flock", "study/fits.csv"]
    )


@pytest.mark.skipif(SANITIZED, reason="the sanitizer must be loaded first")
def test_a_file_system_without_locks_will_do(plant):
    stub = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }\n"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "stub.so"], input=stub, text=True, check=True
    )
    lockless = {"LD_PRELOAD": str(Path("stub.so").resolve())}
    made = search(f"plant.csv {GRID} -o study", env=lockless)
    again = search(f"plant.csv {GRID} -o study --resume", env=lockless)
    assert again["resumed_fits"] == made["fits"] > 0
    assert run("predict study/best.h5 plant.csv", env=lockless).stdout.count("\n") == len(plant) + 1


def test_a_search_that_takes_the_folder_while_the_data_is_read_keeps_it(plant):
    os.mkfifo("slow.csv")
    late = command(f"search slow.csv --device {DEVICE} {GRID} --seed 1 -o study")
    with subprocess.Popen(late, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        with open("slow.csv", "w") as pipe:
            search(f"plant.csv {GRID} -o study")
            before = contents("study")
            pipe.write(Path("plant.csv").read_text())
        assert "another search has taken study" in process.communicate(timeout=100)[1]
    assert process.returncode == 2
    assert contents("study") == before


def test_a_full_disk_stops_the_search_and_keeps_its_records(plant):
    line = "plant.csv --hidden 10:19 --iterations 2"
    limit = ["sh", "-c", 'ulimit -f 16 && exec "$@"', "sh"]
    refused(f"search {line} --device cpu -o study", "cannot write", status=1, wrapper=limit)
    assert 0 < search(f"{line} -o study --resume")["resumed_fits"] < 50


@pytest.mark.parametrize(
    "line, words",
    [
        ("infinite.h5 --ranks-per-fit 2", ["infinite.h5", "119", "infinite"]),
        ("plant.csv --ranks-per-fit 3", ["--ranks-per-fit 3", "4 ranks"]),
        ("plant.csv -o plant.csv", ["plant.csv", "folder"]),
        ("plant.csv -o absent/study", ["absent/study"]),
        ("plant.csv --memory 1K", ["no candidate", "memory"]),
        ("blank.csv --group g", ["line 121", "group is missing"]),
        ("-", ["standard input"]),
    ],
)
def test_bad_input_ends_every_rank_with_one_message(plant, line, words):
    rows = [[n % 9 if n < 119 else "", *row] for n, row in enumerate(plant)]
    write_csv("blank.csv", rows, "g,a,b,c,y")
    plant[119, 0] = np.inf
    write_regression("infinite.h5", plant)
    refused(f"search {line} --device {DEVICE}", *words, ranks=4)


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu(data):
    assert search(f"{FULL} --device gpu -o gpu")["device"] == "gpu"
    search(f"{FULL} --device cpu -o cpu")
    assert_same_study("gpu", "cpu", 1e-8)


@pytest.mark.gpu
def test_auto_takes_the_gpu_for_many_fits_that_are_each_too_small(plant):
    line = "plant.csv --device auto --hidden 8 --validation 0 --goal 1e9 --threads 1"
    assert search(line)["device"] == "cpu"
    assert search(f"{line} --restarts 400")["device"] == "gpu"
