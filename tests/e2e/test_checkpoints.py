"""Checkpoints: what is resumed, what is refused, and what survives a fault.

resume.c stops every method at every kind of moment.
"""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from checkpoints import (
    arrays,
    assert_same_model,
    last_rank,
    pause,
    started,
    state,
    stop_when,
    wait_for,
    write_noise,
)
from support import (
    DEVICE,
    ROOT,
    SLOW,
    close,
    forward,
    predicted,
    refused,
    result,
    run,
    stored,
    strict_json,
    trace,
    weights,
    write_csv,
)

FIXTURES = ROOT / "tests/unit/fixtures"
SMALL = f"train plant.csv --device {DEVICE} --hidden 4 --iterations 5"
NOISE = f"noise.h5 --device {DEVICE} --threads 1"
ENDLESS = f"train {NOISE} --method rprop --validation 0 --min-gradient 0 --iterations 1000000000"


def test_a_run_goes_on_after_a_signal_as_if_there_was_none():
    write_noise(3000)
    line, reached = f"{ENDLESS} -o m.h5 --resume --trace t.csv", 0
    for number in (signal.SIGUSR1, signal.SIGINT):
        status, errors = stop_when(
            line, lambda at=reached: state("m.h5", "iterations") > at, number
        )
        assert status == 75 and "--resume goes on from m.h5" in errors
        reached = int(state("m.h5", "iterations"))
    assert "resuming m.h5 after iteration" in errors and result("inspect m.h5")["unfinished"]
    assert "unfinished run" in run("eval m.h5 noise.h5").stderr
    close(predicted("m.h5 noise.h5"), forward("m.h5", stored("noise.h5", "inputs")))
    run(f"{ENDLESS} --iterations {reached} -o whole.h5")
    close(weights("m.h5"), weights("whole.h5"), 0)
    close(trace("t.csv")["loss"], stored("whole.h5", "history/loss"), 0)
    assert (np.diff(trace("t.csv")["seconds"]) >= 0).all()


def test_a_signal_while_the_data_is_read_ends_the_process():
    with started("train - -o m.h5", stdin=subprocess.PIPE) as process:
        process.stdin.write("1,2\n" * 100_000)
        process.stdin.flush()
        process.terminate()
        assert process.wait(timeout=100) == 75
    assert os.listdir() == ["pids"]


def test_resuming_a_finished_run_changes_nothing(plant):
    first = result(f"{SMALL} -o m.h5 --resume")
    before = Path("m.h5").read_bytes()
    again = result(f"{SMALL} -o m.h5 --resume --threads 2")
    assert Path("m.h5").read_bytes() == before and sorted(os.listdir()) == ["m.h5", "plant.csv"]
    assert all(again[key] == first[key] for key in ("iterations", "stop", "train", "validation"))
    assert "kept iteration" in run(f"{SMALL} -o m.h5 --resume").stdout
    diverging = f"{SMALL} --method sgd --rate 1e9 -o d.h5 --resume"
    assert all("lower --rate" in run(diverging, status=1).stderr for _ in range(2))


@pytest.mark.parametrize("finished", [False, True])
def test_another_run_is_refused_by_its_difference(plant, finished):
    (run if finished else pause)(f"{SMALL} -o m.h5")
    before, line = Path("m.h5").read_bytes(), f"{SMALL} -o m.h5 --resume"
    refused(f"{line} --seed 3", "m.h5", "--seed is 0 there, and 3 here")
    refused(f"{line} --method rprop", '--method is "lm" there, and "rprop" here')
    refused(f"{line} --ignore b", "--ignore is not set there")
    refused("som plant.csv -o m.h5 --resume", "another command")
    write_csv("plant.csv", plant[:-1], "a,b,c,y")
    refused(line, "102 train rows there, and 101 here")
    write_csv("plant.csv", plant, "a,bb,c,y")
    refused(line, "column 'b' there is 'bb' here")
    plant[7, 1] = np.nextafter(plant[7, 1], 0)
    write_csv("plant.csv", plant, "a,b,c,y")
    refused(line, "the data has changed")
    assert Path("m.h5").read_bytes() == before
    run(f"{line} --overwrite")
    run(f"{SMALL} -o fresh.h5")
    assert_same_model("m.h5", "fresh.h5")


def test_an_unfinished_run_is_not_overwritten_unasked(plant):
    assert "stopped by the wall time" in pause(f"{SMALL} -o m.h5").stderr
    before = Path("m.h5").read_bytes()
    refused(f"{SMALL} -o m.h5", "unfinished", "--resume", "--overwrite")
    assert Path("m.h5").read_bytes() == before
    run(f"{SMALL} -o m.h5 --overwrite --seed 1 --wall-time 1-00:00:00")
    before = Path("m.h5").read_bytes()
    assert "no model was saved" in pause(f"{SMALL} -o m.h5").stderr
    assert Path("m.h5").read_bytes() == before


def test_what_cannot_be_resumed_is_refused(plant):
    refused(f"{SMALL} --resume", "--resume needs -o")
    refused(f"{SMALL} --wall-time 1:xx", "--wall-time", "1:30:00")
    shutil.copy(FIXTURES / "model-v1.h5", "old.h5")
    refused(f"{SMALL} -o old.h5 --resume", "no record")
    Path("notes.txt").write_text("keep me")
    refused(f"{SMALL} -o notes.txt --resume", "cannot resume", "notes.txt")
    assert Path("notes.txt").read_text() == "keep me"
    run(f"{SMALL} -o /dev/null --resume --checkpoint-every 0")


def test_a_run_may_replace_its_own_start(plant):
    run(f"{SMALL} -o m.h5")
    line = f"train plant.csv --device {DEVICE} --method scg --iterations 9 --init m.h5"
    run(f"{line} -o whole.h5")
    pause(f"{line} -o m.h5 --resume --checkpoint-every 0")
    assert result("inspect m.h5")["unfinished"]
    for _ in range(2):
        run(f"{line} -o m.h5 --resume")
        assert_same_model("m.h5", "whole.h5")
    refused(f"{line} -o whole.h5 --resume", "--init differs")


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    "line",
    [
        "train noise.h5 --hidden 45,45 --solver normal --validation 0",
        "som noise.h5 --map 400x400 --map-start rows",
    ],
)
def test_a_signal_to_one_rank_ends_a_long_iteration(line, ranks):
    write_noise(300_000)
    with started(f"{line} --device cpu --threads 1 --json -o m.h5", ranks) as process:
        next(text for text in process.stderr if text.startswith("iteration 0"))
        time.sleep(0.3)
        os.kill(last_rank(), signal.SIGTERM)
        report = strict_json(process.communicate(timeout=100)[0])
    assert (process.returncode, report["iterations"], state("m.h5", "trials")) == (75, 0, 0)


@pytest.mark.parametrize(
    "options", ["--iterations 5", "--method adam --precision float64 --iterations 3"]
)
def test_other_ranks_go_on_to_the_same_model(plant, options):
    line = f"train plant.csv --device {DEVICE} --hidden 4 {options}"
    run(f"{line} -o whole.h5")
    pause(f"{line} -o m.h5", ranks=3)
    scaling = stored("m.h5", "input/spread")
    run(f"{line} -o m.h5 --resume", ranks=2)
    close(weights("m.h5"), weights("whole.h5"))
    close(stored("m.h5", "input/spread"), scaling, 0)


def fixture_runs():
    """What made each stored checkpoint, which was stopped about half-way."""
    common = "resumed.csv --hidden 3,2 --iterations 6"
    return {
        "lm": f"train {common}",
        "cg": f"train {common} --method cg",
        "adam": f"train {common} --method adam --precision float64",
        "cd": f"train {common} --pretrain cd:4 --method sgd --precision float64",
        "map": "som resumed.csv --map 3x2 --iterations 6",
    }


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", fixture_runs())
def test_stored_checkpoints_resume_on_either_device(name, device):
    shutil.copy(FIXTURES / "resumed.csv", ".")
    shutil.copy(FIXTURES / f"checkpoint-{name}-v1.h5", "m.h5")
    assert np.isfinite(predicted("m.h5 resumed.csv")).all() and state("m.h5", "iterations") > 0
    before = stored("m.h5", "history/seconds")
    run(f"{fixture_runs()[name]} --device {device} -o m.h5 --resume")
    run(f"{fixture_runs()[name]} --device cpu -o whole.h5")
    close(predicted("m.h5 resumed.csv"), predicted("whole.h5 resumed.csv"), 1e-6)
    assert np.array_equal(stored("m.h5", "history/seconds")[: len(before)], before)


@pytest.mark.gpu
def test_a_cpu_goes_on_from_a_gpu(plant):
    """A gradient method makes a step as it begins."""
    line = "train plant.csv --hidden 4 --method cg --iterations 5 --checkpoint-every 0"
    for _ in range(4):
        pause(f"{line} --device gpu -o m.h5 --resume")
    assert state("m.h5", "trials") > 0
    run(f"{line} --device cpu -o m.h5 --resume")
    run(f"{line} --device cpu -o whole.h5")
    close(weights("m.h5"), weights("whole.h5"))


def test_a_stored_stack_gives_features_and_starts_a_network():
    shutil.copy(FIXTURES / "resumed.csv", ".")
    stack = FIXTURES / "stack-v1.h5"
    inputs = np.loadtxt("resumed.csv", delimiter=",", skiprows=1)[:, :3]
    close(predicted(f"{stack} resumed.csv"), forward(stack, inputs))
    run(f"train resumed.csv --init {stack} --iterations 0 -o m.h5")
    close(weights("m.h5")[: len(weights(stack))], weights(stack), 0)


def damaged_copies(whole, count):
    dice = random.Random(1)
    for length in (0, len(whole) - 1, len(whole) - 16, dice.randrange(len(whole))):
        yield whole[:length]
    for place in (0, len(whole) - 1, len(whole) - 12, *dice.sample(range(len(whole)), count)):
        yield whole[:place] + bytes([whole[place] ^ 1 << dice.randrange(8)]) + whole[place + 1 :]


def test_a_truncated_or_flipped_checkpoint_is_detected(plant):
    pause(f"{SMALL} -o m.h5")
    for damaged in damaged_copies(Path("m.h5").read_bytes(), 500 if SLOW else 5):
        Path("m.h5").write_bytes(damaged)
        refused(f"{SMALL} -o m.h5 --resume", "cannot resume", "m.h5")
        refused("predict m.h5 plant.csv", "m.h5")
        assert Path("m.h5").read_bytes() == damaged


def test_the_checkpoint_before_stands_in_for_a_damaged_one(plant):
    for _ in range(2):
        pause(f"{SMALL} -o m.h5 --resume --checkpoint-every 0")
    os.truncate("m.h5", 5000)
    refused(f"{SMALL} -o m.h5", "unfinished")
    errors = run(f"{SMALL} -o m.h5 --resume").stderr
    assert "truncated" in errors and "going back to m.h5.previous" in errors
    run(f"{SMALL} -o whole.h5")
    assert_same_model("m.h5", "whole.h5")
    assert not Path("m.h5.previous").exists()


def test_a_users_own_previous_file_is_kept(plant):
    Path("m.h5.previous").write_text("keep me")
    pause(f"{SMALL} -o m.h5")
    run(f"{SMALL} -o m.h5 --resume --checkpoint-every 0")
    assert Path("m.h5.previous").read_text() == "keep me"


def test_a_maps_checkpoint_claims_no_empty_nodes(plant):
    pause("som plant.csv --map 3x3 -o m.h5")
    assert "win no row" not in run("inspect m.h5").stdout


def test_a_checkpoint_that_cannot_be_written_ends_the_run_and_spares_the_last():
    write_noise(3000)
    line = f"{ENDLESS} -o m.h5 --resume"
    pause(line)
    before = Path("m.h5").read_bytes()
    small_files = ["sh", "-c", 'ulimit -f 8 && exec "$@"', "sh"]
    words = ("checkpoint was not saved", "m.h5", "too large")
    refused(f"{line} --checkpoint-every 0.01", *words, status=1, wrapper=small_files)
    assert Path("m.h5").read_bytes() == before and not list(Path().glob(".marq-*"))


def test_all_ranks_end_when_the_folder_is_gone():
    write_noise(3000)
    Path("out").mkdir()
    line = f"{ENDLESS} -o out/m.h5"
    with started(f"{line} --checkpoint-every 0.01", ranks=2) as process:
        assert wait_for(process, Path("out/m.h5").exists)
        Path("out").rename("moved")
        errors = process.communicate(timeout=100)[1]
    assert process.returncode == 1 and errors.count("marq: the checkpoint was not saved") == 1
    assert result("inspect moved/m.h5")["unfinished"]


KILLED = [
    f"train {NOISE} --hidden 12 --validation 0 --iterations 300",
    f"train {NOISE} --hidden 100,100 --method adam --iterations 30 --pretrain cd:5,autoencoder:5",
    f"som {NOISE} --map 30x30 --mode online --iterations 60",
    f"train {NOISE} --hidden 30,30 --method cg --validation 0 --iterations 200",
    f"train {NOISE} --hidden 12 --method br --solver iterative --iterations 30 --patience 99",
]


@pytest.mark.parametrize("line", KILLED if SLOW else KILLED[:1])
def test_kills_leave_a_readable_file_and_the_same_end(line):
    """Each kill comes at a seeded moment after the run's first write has begun."""
    write_noise(3000)
    run(f"{line} -o whole.h5")
    dice, kills, in_writes = random.Random(line), 0, 0
    while kills < (40 if SLOW else 4):
        with started(f"{line} -o m.h5 --resume --checkpoint-every 0") as process:
            wait_for(process, Path("m.h5").exists)
            next((text for text in process.stderr if text.startswith(("iter", "cd", "auto"))), 0)
            time.sleep(dice.uniform(0, 0.04))
        kills += process.returncode == -signal.SIGKILL
        for leftover in Path().glob(".marq-*.tmp"):
            in_writes += 1
            leftover.unlink()
        assert arrays("m.h5")
        if not result("inspect m.h5")["unfinished"]:
            assert_same_model("m.h5", "whole.h5")
            Path("m.h5").unlink()
    run(f"{line} -o m.h5 --resume")
    assert_same_model("m.h5", "whole.h5")
    print(f"{kills} kills, {in_writes} during writes")
    assert in_writes > 0 or not SLOW
