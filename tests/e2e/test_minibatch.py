"""sgd and adam."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
from studies import assert_same_study, search, table
from support import (
    DEVICE,
    SLOW,
    close,
    clusters,
    command,
    different,
    environment,
    fitted,
    layers,
    refused,
    regression,
    result,
    run,
    slow,
    stored,
    strict_json,
    trace,
    train,
    weights,
    write_csv,
    write_h5,
    write_regression,
)
from test_real_data import DATA

EXACT = "--precision float64 --validation 0"
EVERYTHING = (
    "plant.csv --method adam --hidden 7,5 --activation tanh,relu --batch 11 --iterations 3 "
    "--dropout 0.2 --input-dropout 0.1 --pretrain cd:2,autoencoder:2 --cd-steps 2 --test 0.2"
)
SCHEDULES = {
    "constant": lambda done: 1,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "exponential": lambda done: 0.01**done,
}


def gradients(matrices, x, y, classes):
    """Of the mean cross-entropy, or of half the mean squared error, with tanh hidden layers."""
    values = [np.c_[x, np.ones(len(x))]]
    for matrix in matrices[:-1]:
        values.append(np.c_[np.tanh(values[-1] @ matrix.T), np.ones(len(x))])
    z = values[-1] @ matrices[-1].T
    deltas = ((np.exp(z) / np.exp(z).sum(1, keepdims=True) if classes else z) - y) / len(x)
    found = []
    for matrix, value in zip(matrices[::-1], values[::-1], strict=True):
        found.insert(0, deltas.T @ value)
        deltas = ((deltas @ matrix) * (1 - value**2))[:, :-1]
    return found


def descend(matrices, gradient, method, rates, momentum, decay):
    means, squares = [0] * len(matrices), [0] * len(matrices)
    for t, rate in enumerate(rates, 1):
        for i, g in enumerate(gradient(matrices)):
            if method == "sgd":
                step = means[i] = momentum * means[i] + g + decay * matrices[i]
            else:
                means[i] = momentum * means[i] + (1 - momentum) * g
                squares[i] = 0.999 * squares[i] + 0.001 * g * g
                root = np.sqrt(squares[i] / (1 - 0.999**t))
                step = means[i] / (1 - momentum**t) / (root + 1e-8) + decay * matrices[i]
            matrices[i] = matrices[i] - rate * step
    return np.concatenate([matrix.ravel() for matrix in matrices])


@pytest.mark.parametrize("method", ["sgd", "adam"])
@pytest.mark.parametrize("schedule, classes", list(zip(SCHEDULES, [0, 3, 3, 0], strict=True)))
def test_the_steps_are_the_textbooks(method, schedule, classes):
    """A batch takes a row from each run of 8, so with runs of equal rows all batches are equal."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(6, 4)), random.normal(size=(6, 2))
    labels = np.arange(6) % 3
    write_h5("d.h5", inputs=x.repeat(8, 0), targets=(labels if classes else y).repeat(8, 0))
    line = f"d.h5 --hidden 5,3 --scale none --method {method} {EXACT}"
    line += " --task classify" if classes else " --scale-targets none"
    train(f"{line} --iterations 0 -o start.h5")
    options = f"--batch 6 --rate 0.03 --momentum 0.8 --weight-decay 0.02 --schedule {schedule}"
    steps, warm_up = 64, 0 if schedule == "constant" else 2
    rates = [
        0.03 * SCHEDULES[schedule](t / steps) * ((t + 1) / warm_up if t < warm_up else 1)
        for t in range(steps)
    ]
    start = [np.c_[layer["weights"], layer["bias"]] for layer in layers("start.h5")]
    targets = np.eye(3)[labels] if classes else y
    expected = descend(
        start, lambda at: gradients(at, x, targets, classes), method, rates, 0.8, 0.02
    )
    close(fitted(f"{line} {options} --iterations 8"), expected, 1e-10)


@pytest.mark.parametrize("method", ["sgd", "adam"])
@pytest.mark.parametrize("batch", ["", "--batch 1", "--batch 1000"])
def test_the_defaults_converge(plant, method, batch):
    report = train(f"plant.csv --method {method} {batch} --trace trace.csv")
    assert report["train"]["r2"] > 0.98 and report["stop"] == "iterations"
    assert report["precision"] == ("float32" if DEVICE == "cpu" else "tf32")
    assert report["batch"] == {"": 32, "--batch 1": 1, "--batch 1000": 102}[batch]
    rows = trace("trace.csv")
    assert len(rows) == report["iterations"] + 1 and np.isnan(rows["loss"][0])
    assert report["best_iteration"] == 1 + np.argmin(rows["validation_loss"][1:])
    close(report["validation"]["loss"], rows["validation_loss"][1:].min(), 0.05)
    close(rows["loss"][-1], report["train"]["loss"], 0.5)


@pytest.mark.parametrize("options", ["--weights 1", "--ignore 1 --activation relu"])
def test_the_default_rate_of_sgd_survives_a_heavy_row(options):
    """One row has a third of the weight, and is the only one with the flag."""
    flag = np.arange(3000) == 5
    write_csv("d.csv", np.c_[1 + 1500 * flag, flag, regression(3000)])
    line = f"d.csv {options} --method sgd --hidden 16 --validation 0 --iterations"
    report = train(f"{line} 60")
    assert report["train"]["r2"] > 0.9 and report["rate"] < 0.01
    assert train(f"{line} 0", ranks=2)["rate"] == report["rate"]


def test_the_warm_up_of_an_open_ended_run_is_short(plant):
    line = "plant.csv --method adam --iterations 1000000000000 --goal 0.05 --time-limit 20"
    report = train(line)
    assert report["stop"] == "goal" and report["iterations"] < 1000


def test_lower_precisions_stay_near_float64(plant):
    line = "plant.csv --method sgd --iterations 5 --validation 0 --precision"
    expected = fitted(f"{line} float64")
    for precision, tolerance in [("float32", 1e-5), ("tf32", 2e-3), ("bfloat16", 2e-2)]:
        found = fitted(f"{line} {precision}")
        close(found, expected, tolerance)
        assert not np.array_equal(found, expected)


def test_dropout_is_for_training_only(plant):
    line = "plant.csv --method adam --hidden 20 --iterations 30 --precision float64"
    plain = fitted(line)
    for option in ("--dropout", "--input-dropout"):
        report = train(f"{line} {option} 0.3 -o model.h5")
        different(weights("model.h5"), plain)
        kept = stored("model.h5", "history/validation_loss")[report["best_iteration"]]
        close(kept, report["validation"]["loss"])


def test_only_a_constant_rate_stops_early_by_default():
    write_csv("noise.csv", np.random.default_rng(0).normal(size=(60, 4)))
    line = "noise.csv --method adam --iterations 100"
    assert train(line)["stop"] == "iterations"
    assert train(f"{line} --patience 5")["stop"] == "validation"
    assert train(f"{line} --schedule constant")["stop"] == "validation"
    assert train(f"{line} --goal 100")["stop"] == "goal"


def test_a_weight_of_2_is_a_duplicated_row_and_0_a_removed_one():
    cells, counts = regression(30), np.arange(30) % 3
    write_csv("weighted.csv", np.c_[counts, cells])
    write_csv("repeated.csv", cells.repeat(counts, 0))
    line = f"--method sgd --hidden 4 --batch 30 --rate 0.05 --iterations 9 {EXACT} "
    line += "--pretrain autoencoder:3 --autoencoder-rate 0.01"
    close(fitted(f"weighted.csv --weights 1 {line}"), fitted(f"repeated.csv {line}"))


@pytest.mark.parametrize(
    "line",
    [
        f"{EVERYTHING} --precision float64",
        f"two.csv --method sgd --hidden 3 --batch 1 --iterations 4 --pretrain cd:2 {EXACT}",
    ],
)
def test_three_ranks_agree_with_one(plant, line):
    write_csv("two.csv", plant[:2])
    close(fitted(line, ranks=3), fitted(line))


@slow
@pytest.mark.parametrize("precision, tolerance", [("float64", 1e-8), ("tf32", 0.02)])
def test_two_ranks_agree_with_one_after_sharing_their_weights(plant, precision, tolerance):
    line = "plant.csv --method sgd --hidden 4 --rate 0.005 --batch 2 --iterations 75 --validation 0"
    line += f" --precision {precision}"
    close(fitted(line, ranks=2), fitted(line), tolerance)


@pytest.mark.parametrize("options", ["--batch 8", "--batch 999 --validation 0", "--validation 0"])
def test_divergence_keeps_the_best_weights(plant, options):
    line = f"train plant.csv --device {DEVICE} --method sgd --activation linear {options} --json"
    start = strict_json(run(f"{line} --iterations 0").stdout)
    done = run(f"{line} --rate 3 --iterations 400 -o model.h5", status=1)
    assert "lower --rate" in done.stderr.splitlines()[-1]
    report = strict_json(done.stdout)
    assert report["stop"] == "diverged" and report["best_iteration"] < report["iterations"] < 400
    assert report["train"]["loss"] < 2 * start["train"]["loss"]
    assert np.isfinite(weights("model.h5")).all()


def test_one_wild_step_is_a_divergence_too(plant):
    line = "plant.csv --method sgd --batch 999 --validation 0 --iterations"
    assert train(f"{line} 1 --rate 1e9 -o model.h5", status=1)["stop"] == "diverged"
    assert np.array_equal(weights("model.h5"), fitted(f"{line} 0"))


@pytest.fixture
def long_epoch():
    """Long enough, on any device, for the host to look in before its end."""
    write_regression("long.h5", regression(100_000))
    return (
        f"long.h5 --device {DEVICE} --method adam --batch 1 --hidden 64,64 --validation 0 --test 0"
    )


def test_the_time_limit_acts_within_an_epoch(long_epoch):
    report = train(f"{long_epoch} --time-limit 0.01 --iterations 1")
    assert (report["stop"], report["iterations"], report["best_iteration"]) == ("time", 1, 1)


def test_a_signal_acts_within_an_epoch(long_epoch):
    arguments = command(f"train {long_epoch} --iterations 1 --json -o model.h5")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, env=environment(), **pipes) as process:
        next(line for line in process.stderr if line.startswith("iteration 0"))
        time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        report = strict_json(process.communicate(timeout=100)[0])
    assert (process.returncode, report["stop"]) == (75, "cancelled")
    assert report["iterations"] == 0 and result("inspect model.h5")["unfinished"]


@pytest.mark.parametrize(
    "options, words",
    [
        ("--dropout 0.1", ["--dropout is for --method sgd, adam"]),
        ("--method sgd --momentum 1", ["--momentum", "below 1"]),
        ("--method sgd --batch 0", ["--batch", "above 0"]),
        ("--method adam --hidden 900,900 --memory 1M", ["batches of 32 rows need", "1.049 MB"]),
    ],
)
def test_refusals(plant, options, words):
    refused(f"train plant.csv {options}", *words)


def test_a_search_mixes_methods_and_pretraining():
    x, labels = clusters(90, 3)
    write_csv("blobs.csv", np.c_[x, labels])
    line = (
        "blobs.csv --task classify --hidden 4 --folds 2 --iterations 40 --method lm --method adam "
        "--pretrain none --pretrain cd:2 --cd-rate 0.01 --cd-rate 1e30 --dropout 0 --dropout 0.1"
    )
    report = search(f"{line} --threads 1 -o one")
    assert len(report["candidates"]) == 9
    for candidate in report["candidates"]:
        wild = candidate["settings"]["cd-rate"] == 1e30
        assert candidate["status"] == "failed" if wild else candidate["held_out"]["mean"] < 0.1
    assert "lower --cd-rate" in str(table("one/fits.csv"))


def test_halving_ends_with_the_fits_of_a_full_search(plant):
    line = "plant.csv --method adam --hidden 5:8 --folds 2 --iterations 90 --patience 1"
    halved, full = search(f"{line} --halving"), search(line)
    errors = {each["candidate"]: each["held_out"] for each in full["candidates"]}
    assert halved["rounds"] == 2
    assert halved["best"]["held_out"] == errors[halved["best"]["candidate"]]


def test_the_refit_has_the_defaults_of_train():
    write_csv("d.csv", regression(1000))
    line = "d.csv --method sgd --hidden 2 --test 0.4 --goal 0.2 --threads 1"
    search(f"{line} --folds 2 -o study")
    close(weights("study/best.h5"), fitted(line))


def test_a_search_is_the_same_on_any_threads_and_ranks(plant):
    line = f"{EVERYTHING} --precision float64 --folds 2 --rate 0.01 --rate 0.02"
    search(f"{line} --threads 1 -o one")
    search(f"{line} --threads 2 -o threads")
    search(f"{line} --ranks-per-fit 2 -o ranks", ranks=2)
    assert_same_study("threads", "one")
    assert_same_study("ranks", "one", 1e-8)


def test_auto_looks_for_a_gpu_only_for_large_steps():
    write_h5("wide.h5", inputs=np.eye(500, 20), targets=np.arange(500))
    line = "train wide.h5 --method adam --iterations 50000 --goal 1e30 --threads 1"
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert "would not gain" in run(f"{line} --hidden 8 --batch 4", env=hidden).stderr
    assert (
        "a GPU should be faster" in run(f"{line} --hidden 300,300 --batch 500", env=hidden).stderr
    )


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu_and_real_nccl_with_one_rank(plant):
    """NCCL lets ranks share a GPU if each seems to be on a host of its own."""
    line = f"{EVERYTHING} --precision float64"
    expected = fitted(f"{line} --device cpu")
    close(fitted(f"{line} --device gpu"), expected)
    apart = {
        "ranks": 3,
        "env": {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"},
        "wrapper": ["sh", "-c", 'NCCL_HOSTID=host$$ exec "$@"', "sh"],
    }
    close(fitted(f"{line} --device gpu --reduce nccl", **apart), expected)
    assert result("inspect fitted.h5")["result"]["transport"] == "nccl"
    line = "plant.csv --method sgd --iterations 3 --precision float32"
    expected = fitted(f"{line} --device cpu")
    close(fitted(f"{line} --device gpu --reduce nccl", **apart), expected, 1e-4)
    close(fitted(f"{line} --device gpu --reduce mpi", ranks=2), expected, 1e-4)


@pytest.mark.skipif("MARQ_DATA" not in os.environ, reason="MARQ_DATA is not set")
@pytest.mark.parametrize(
    "line, least",
    [
        ("magic04.data --method sgd", 0.857),
        ("magic04.data --method adam", 0.857),
        ("poker-hand-training-true.data --task classify --hidden 100,50 --method adam", 0.95),
    ],
)
def test_accuracy_on_public_data(line, least):
    if "poker" in line and not SLOW:
        pytest.skip("MARQ_SLOW is not 1")
    for seed in range(3 if SLOW else 1):
        assert train(f"{DATA}/{line} --test 0.2 --seed {seed}")["test"]["accuracy"] >= least
