"""The command line itself: help, results, refusals, files and signals."""

import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from checkpoints import write_noise
from support import (
    DEVICE,
    LONG,
    ROOT,
    SHORT,
    close,
    command,
    environment,
    refused,
    result,
    run,
    stored,
    strict_json,
    trace,
    train,
    write_csv,
    write_regression,
)

COMMANDS = ["train", "som", "export", "report", "predict", "eval", "example", "inspect"]
ENDLESS = (
    f"train noise.h5 --device {DEVICE} --hidden 30,30 --validation 0 --iterations 1000000 "
    "--regularization 0 --time-limit 300 --json -o model.h5"
)


def test_version_and_overview():
    assert re.fullmatch(r"marq \d+\.\d+\.\d+\n", run("--version").stdout)
    overview = run("--help").stdout
    assert all(f"  {name} " in overview for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_in_the_help_is_in_the_manual(name):
    text = run(f"{name} --help").stdout
    assert text.startswith(f"Usage: marq {name} ")
    assert max(map(len, text.splitlines())) <= 80
    manual = (ROOT / "docs/commands.md").read_text()
    options = re.findall(r"^  (?:-., )?(--[a-z-]+)", text, re.MULTILINE)
    assert options and [option for option in options if f"`{option}" not in manual] == []
    assert ("--hidden" in options) == (name == "train")


def test_train_json_and_the_models_record(plant):
    report = train("plant.csv --hidden 4,3 --test 0.2 --iterations 7 --seed 5 -o model.h5")
    expected = {"rows": 120, "inputs": 3, "outputs": 1, "weights": 35, "method": "lm"}
    expected |= {"device": DEVICE, "ranks": 1, "iterations": 7, "stop": "iterations"}
    expected |= {"transport": "none", "loss": "squared", "hidden": [4, 3], "targets": ["y"]}
    assert {key: report[key] for key in expected} == expected
    assert report["trials"] >= 7 and 0 < report["train_seconds"] < report["seconds"]
    assert [report[name]["rows"] for name in ("train", "validation", "test")] == [78, 18, 24]
    model = result("inspect model.h5")
    assert model["result"]["test"] == report["test"]
    assert model["settings"] == strict_json(stored("model.h5", "settings"))
    recorded = {"seed": 5, "hidden": "4,3", "activation": "tanh", "data": "plant.csv"}
    assert {key: model["settings"][key] for key in recorded} == recorded
    assert "3-4-3-1" in run("inspect model.h5").stdout


def test_results_go_to_standard_output_and_notes_to_standard_error(plant):
    done = run(f"train plant.csv {SHORT}")
    assert "rmse" in done.stdout and "the limit on iterations" in done.stdout
    assert "device: cpu" in done.stderr and "iteration 0 " in done.stderr
    assert "\r" not in done.stderr and "\033" not in done.stderr
    assert run(f"train plant.csv {SHORT} --quiet").stderr == ""
    assert os.listdir() == ["plant.csv"]


def test_progress_rewrites_one_line_on_a_terminal(plant):
    ours, theirs = pty.openpty()
    line = command(f"train plant.csv {SHORT} --device cpu")
    subprocess.run(line, stdout=subprocess.DEVNULL, stderr=theirs, env=environment(), check=True)
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert shown.startswith(b"\riteration 0 ") and b"\n" not in shown


def test_trace_has_a_row_for_each_iteration(plant):
    report = train("plant.csv --iterations 300 --patience 300 --trace trace.csv -o model.h5")
    rows = trace("trace.csv")
    assert list(rows["iteration"]) == list(range(report["iterations"] + 1))
    close(rows["loss"], stored("model.h5", "history/loss"), 0)
    best = rows[report["best_iteration"]]
    assert best["validation_loss"] == rows["validation_loss"].min()
    close(best["error"], report["train"]["rmse"] ** 2)
    close(best["loss"], report["train"]["loss"])
    close(best["validation_error"], report["validation"]["rmse"] ** 2)


def test_trace_grows_during_the_run_and_survives_a_kill():
    noise = np.random.default_rng(0).normal(size=(3000, 4))
    write_regression("noise.h5", noise)
    log = Path("trace.csv")
    with subprocess.Popen(command(f"{ENDLESS} -q --trace {log}"), env=environment()) as job:
        while job.poll() is None and not (log.exists() and log.read_text().count("\n") > 3):
            time.sleep(0.01)
        job.kill()
    rows = trace(log)
    assert job.returncode == -signal.SIGKILL and len(rows) >= 3
    assert list(rows["iteration"]) == list(range(len(rows)))
    assert sorted(os.listdir()) == ["noise.h5", "trace.csv"]


def test_a_trace_that_cannot_be_written_does_not_cost_the_model(plant):
    done = run(f"train plant.csv {SHORT} --trace /dev/full -o model.h5", status=1)
    assert "marq: cannot write /dev/full" in done.stderr
    assert len(stored("model.h5", "history/loss")) == 6


def test_help_takes_a_commands_name():
    assert run("help eval").stdout == run("eval --help").stdout


def test_json_has_null_where_a_figure_is_undefined():
    write_csv("flat.csv", [[x, 0] for x in range(20)])
    scores = train("flat.csv --iterations 3")["train"]
    assert scores["r2"] is None and scores["relative_error"] is None and scores["rmse"] < 1


@pytest.mark.parametrize(
    "line, words",
    [
        ("", "no command"),
        ("learn plant.csv", "no command 'learn'"),
        ("train", "argument is missing"),
        ("eval plant.csv", "argument is missing"),
        ("train plant.csv more.csv", "more.csv"),
        ("inspect plant.csv --hidden 5", "--hidden is not an option of inspect"),
        ("example circles", "circles"),
        ("example blobs --rows 0", "--rows"),
        ("example blobs --json", "-o"),
        ("train absent.csv", "absent.csv"),
        ("predict plant.csv plant.csv", "plant.csv"),
    ],
)
def test_bad_usage(plant, line, words):
    refused(line, words)


BAD_OPTIONS = """
    --bogus | -z | --hidden | --json=1 | --method newton | --precision float32 | --solver qr
    | --device tpu | --hidden 5,,5 | --hidden 2:25 | --hidden -3 | --hidden 5,0 | --hidden 5x
    | --activation swish | --activation softmax | --activation tanh,relu | --iterations -1
    | --iterations 1.5 | --iterations '' | --seed 99999999999999999999 | --validation 1
    | --validation 0,2 | --validation nan | --test 1.5 | --test 0.9 | --damping 0 | --slope -1
    | --goal inf | --goal 0x10 | --memory lots | --memory 5X | --threads 0 | --threads 100000
    | --patience 0 | --target 5 | --target z | --target 3:2 | --ignore 0 | --weights 1,2
    | --target y --ignore y | --delimiter ab | --decimal x | --test-labels plant.csv
    | --start-range 1 --start he | --measure misclassified | -o -
    | --scale-targets zscore --output-activation tanh
"""


@pytest.mark.parametrize("options", BAD_OPTIONS.split("|"), ids=str.strip)
def test_a_bad_option_is_named(plant, options):
    refused(f"train plant.csv {options}", options.split()[0].split("=")[0])


@pytest.mark.parametrize(
    "options",
    ["-o plant.csv", "-o ./link.csv", "--trace plant.csv", "-o new.h5 --trace ./new.h5"]
    + ["-o test.csv --test test.csv", "-o absent/model.h5", "--trace absent/trace.csv", "-o ."],
)
def test_outputs_are_checked_before_training(plant, options):
    os.symlink("plant.csv", "link.csv")
    write_csv("test.csv", plant, "a,b,c,y")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(f"train plant.csv {options}", status=2)
    assert "iteration" not in done.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_run_harms_no_file(plant):
    train(f"plant.csv {SHORT} -o model.h5 --trace trace.csv")
    write_csv("bad.csv", [*plant, [1, "oops", 3, 4]], "a,b,c,y")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refused("train bad.csv -o model.h5 --trace trace.csv", "bad.csv", "line 122", "oops")
    refused("predict model.h5 bad.csv -o trace.csv", "bad.csv", "line 122", "oops")
    refused("predict model.h5 plant.csv -o model.h5", "model.h5")
    refused("predict model.h5 plant.csv -o plant.csv", "plant.csv")
    small_files = ["sh", "-c", 'ulimit -f 1 && exec "$@"', "sh"]
    refused(f"train plant.csv {SHORT} -o model.h5", "model.h5", status=1, wrapper=small_files)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("line", ["example blobs", "inspect plant.csv", "--help"])
def test_a_failed_write_to_standard_output_is_a_failure(plant, line):
    refused(line, "standard output", status=1, wrapper=["sh", "-c", 'exec "$@" >/dev/full', "sh"])


def test_gpu_fails_and_auto_falls_back_without_one(plant):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    refused("train plant.csv --device gpu", status=1, env=hidden)
    done = run(f"train plant.csv {LONG} --json", env=hidden)
    assert "device: cpu; a GPU should be faster, but" in done.stderr
    assert strict_json(done.stdout)["device"] == "cpu"


@pytest.mark.parametrize(
    "ranks, number",
    [(1, signal.SIGINT), (1, signal.SIGTERM), (1, signal.SIGUSR1), (3, signal.SIGTERM)],
)
def test_a_signal_to_one_rank_saves_the_model(ranks, number):
    write_noise(3000)
    record_pid = ["sh", "-c", 'echo $$ >> pids && exec "$@"', "sh"]
    with subprocess.Popen(
        command(ENDLESS, ranks, record_pid),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment(ranks),
    ) as process:
        next(line for line in process.stderr if re.match("iteration [1-9]", line))
        os.kill(max(map(int, Path("pids").read_text().split())), number)
        output, errors = process.communicate(timeout=100)
    report = strict_json(output)
    assert process.returncode == 75 and report["stop"] == "cancelled" and "model.h5" in errors
    best = stored("model.h5", "history/error")[report["best_iteration"]]
    close(result("eval model.h5 noise.h5")["rmse"] ** 2, best)


def test_examples_are_seeded_and_the_same_in_both_formats():
    run("example friedman --rows 300 --noise 0 --seed 3 -o a.csv")
    assert result("example friedman --rows 300 --noise 0 --seed 3 -o a.h5")["rows"] == 300
    table = np.loadtxt("a.csv", delimiter=",", skiprows=1)
    x = table.T
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    close(x[10], y, 1e-14)
    close(np.c_[stored("a.h5", "inputs"), stored("a.h5", "targets")], table, 0)
    line = "example friedman --rows 300 --noise 0 --seed"
    assert run(f"{line} 3").stdout == Path("a.csv").read_text() != run(f"{line} 4").stdout


@pytest.mark.parametrize("name, path, classes", [("spirals", "a.csv", 2), ("blobs", "a.h5", 4)])
def test_class_examples_can_be_learnt(name, path, classes):
    run(f"example {name} -o {path}")
    report = train(f"{path} --test 0.2")
    assert len(report["classes"]) == classes and report["test"]["accuracy"] > 0.95


def test_inspect_lists_every_column_without_a_usable_target():
    rows = [[n, "NA" if n == 2 else n / 2, "ab"[n % 2], f"id{n}", ""] for n in range(200)]
    write_csv("mixed.csv", rows, "n,half,letter,id,nothing")
    report = result("inspect mixed.csv")
    assert report["rows"] == 200
    assert [(c["name"], c["kind"], c["missing"]) for c in report["columns"]] == [
        ("n", "numeric", 0),
        ("half", "numeric", 1),
        ("letter", "category", 0),
        ("id", "identifier", 0),
        ("nothing", "empty", 200),
    ]
    half = report["columns"][1]
    close([half["min"], half["max"], half["mean"]], [0, 99.5, (9950 - 1) / 199], 1e-15)
    assert "a, b" in run("inspect mixed.csv").stdout
