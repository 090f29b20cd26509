"""What training computes, and each option that changes it."""

import os
from glob import glob
from pathlib import Path

import numpy as np
import pytest
from checkpoints import started, wait_for, write_noise
from support import (
    DEVICE,
    SANITIZED,
    SHORT,
    close,
    clusters,
    different,
    fitted,
    forward,
    layers,
    peak_bytes,
    predicted,
    refused,
    regression,
    result,
    run,
    stored,
    strict_json,
    trace,
    train,
    weights,
    write_csv,
    write_h5,
    write_regression,
)

PLAIN = "--validation 0 --regularization 0"


@pytest.mark.parametrize("solver", ["normal", "dual", "iterative"])
def test_a_step_is_the_damped_gauss_newton_step(plant, solver):
    """Against a Jacobian from finite differences of an independent network."""
    options = f"plant.csv --hidden 3 {PLAIN} --damping 50 --solver {solver} --inner-tolerance 0"
    start = fitted(f"{options} --iterations 0")
    scaled = (plant - plant.mean(0)) / plant.std(0)

    def outputs(w):
        hidden = np.tanh(np.c_[scaled[:, :3], np.ones(120)] @ w[:12].reshape(3, 4).T)
        return hidden @ w[12:15] + w[15]

    jacobian = np.array([outputs(start + h) - outputs(start - h) for h in 1e-6 * np.eye(16)]) / 2e-6
    residual = scaled[:, 3] - outputs(start)
    step = np.linalg.solve(jacobian @ jacobian.T + 50 * np.eye(16), jacobian @ residual)
    close(fitted(f"{options} --iterations 1") - start, step, 1e-7)


@pytest.mark.parametrize("columns", ["--target 3:4", "--ignore 4 --task classify"])
def test_solvers_agree(columns):
    x, labels = clusters(60, 3)
    write_csv("data.csv", np.c_[x, labels, x[:, 0] * x[:, 1]])
    options = f"data.csv {columns} {SHORT} --inner-tolerance 0"
    normal = fitted(f"{options} --solver normal")
    close(fitted(f"{options} --solver dual"), normal)
    close(fitted(f"{options} --solver iterative"), normal, 1e-6)


def test_no_hidden_layer_is_least_squares(plant):
    train(f"plant.csv --hidden none {PLAIN} -o model.h5")
    design = np.c_[plant[:, :3], np.ones(120)]
    expected = design @ np.linalg.lstsq(design, plant[:, 3:], rcond=None)[0]
    close(predicted("model.h5 plant.csv"), expected, 1e-7)


def test_defaults_fit_a_noise_free_function():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    write_h5("exact.h5", inputs=x, targets=np.sin(2 * x[:, 0]) * np.cos(x[:, 1]))
    report = train("exact.h5 --test 0.2")
    assert report["train"]["rmse"] ** 2 < 1e-8 and report["test"]["rmse"] ** 2 < 1e-8


@pytest.mark.parametrize("trend", [0, 2])
def test_the_weight_decay_does_not_stop_at_the_trend(trend):
    x = np.linspace(-1, 1, 200)
    write_csv("detail.csv", np.c_[x, trend * x + 0.5 * np.sin(10 * x)])
    for seed in range(3):
        assert train(f"detail.csv --hidden 10 --seed {seed}")["train"]["rmse"] < 0.01


def test_geodesic_acceleration_saves_iterations():
    x = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    write_h5("exact.h5", inputs=x, targets=np.sin(2 * x[:, 0]) * np.cos(x[:, 1]))
    line = "exact.h5 --hidden 8,8 --validation 0 --goal 1e-7"
    plain, bent = (train(f"{line} --geodesic {answer}") for answer in ("no", "yes"))
    assert plain["stop"] == bent["stop"] == "goal"
    assert bent["iterations"] < 0.7 * plain["iterations"]


def test_defaults_train_on_every_row_of_a_tiny_table():
    write_csv("xor.csv", [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    report = train("xor.csv")
    assert report["validation"] == {"rows": 0} and report["train"]["rmse"] < 0.01


@pytest.mark.parametrize("factor", [1e-200, 1e-8, 1e8, 1e200])
def test_the_size_of_the_numbers_does_not_matter(plant, factor):
    expected = train(f"plant.csv {SHORT} -o plain.h5")["train"]
    write_csv("sized.csv", plant * [1 / factor, factor, 1, factor])
    scores = train(f"sized.csv {SHORT} -o sized.h5")["train"]
    close(weights("sized.h5"), weights("plain.h5"))
    close(scores["rmse"] / factor, expected["rmse"])
    close(scores["r2"], expected["r2"])


def test_duplicate_and_constant_columns_do_no_harm(plant):
    wobble = np.where(np.arange(120) % 2, 0.1 + 0.2, 0.3)
    table = np.c_[np.full(120, 7.0), np.zeros(120), wobble, plant[:, :1], plant]
    write_csv("odd.csv", table)
    assert train(f"odd.csv {PLAIN} --iterations 50 -o model.h5")["train"]["r2"] > 0.98
    write_csv("moved.csv", table + [5, 5, 5, 0, 0, 0, 0, 0])
    close(predicted("model.h5 moved.csv"), predicted("model.h5 odd.csv"))


@pytest.mark.parametrize("options", ["", "--scale minmax", "--solver dual"])
def test_a_weight_counts_as_copies_of_the_row(plant, options):
    counts = np.arange(120) % 3
    table = np.c_[plant, counts]
    table[0, :4] = 1e300
    write_csv("weighted.csv", table, "a,b,c,y,w")
    write_csv("copied.csv", np.repeat(plant, counts, axis=0), "a,b,c,y")
    options += " --iterations 5 --validation 0"
    weighted = train(f"weighted.csv --weights w {options} -o weighted.h5")["train"]
    copied = train(f"copied.csv {options} -o copied.h5")["train"]
    close(weights("weighted.h5"), weights("copied.h5"))
    for key in ("rmse", "r2", "relative_error", "loss"):
        close(weighted[key], copied[key])
        close(result("eval weighted.h5 weighted.csv --weights w")[key], copied[key])


def test_weights_that_add_up_to_one_act_as_ones(plant):
    write_csv("weighted.csv", np.c_[np.full(120, 1 / 120), plant])
    close(fitted(f"weighted.csv --weights 1 {SHORT}"), fitted(f"plant.csv {SHORT}"))


@pytest.mark.parametrize("weight, cause", [(-1, "negative"), ("", "missing")])
def test_a_bad_weight_is_refused(plant, weight, cause):
    write_csv("bad.csv", [[*row, weight if n == 5 else 1] for n, row in enumerate(plant)])
    refused("train bad.csv --weights 5", "bad.csv, line 6", cause)


def held_out(rows, options):
    """Which rows are not trained on: each target is a power of two, and their mean tells."""
    write_csv("powers.csv", [[n, 2.0**n] for n in range(rows)])
    report = train(f"powers.csv {options} --iterations 0 -o powers.h5")
    bits = round(stored("powers.h5", "output/centre")[0] * report["train"]["rows"])
    return [n for n in range(rows) if not bits >> n & 1]


def test_splits_have_exact_sizes_and_follow_the_seed():
    splits = [held_out(30, f"--validation 0.2 --test 0.3 --seed {seed}") for seed in range(12)]
    assert all(len(split) == 15 for split in splits)
    assert len(set(map(tuple, splits))) == 12
    assert set().union(*splits) == set(range(30))
    assert set(held_out(30, "--validation 0 --test 0.3")) < set(splits[0])


def test_test_rows_touch_nothing():
    table = regression(40)
    test = held_out(40, "--validation 0 --test 0.25")
    write_csv("data.csv", table)
    write_csv("rest.csv", np.delete(table, test, axis=0))
    write_csv("test.csv", table[test])
    table[test] *= 1000
    write_csv("changed.csv", table)
    report = train("data.csv --test 0.25 -o model.h5")
    close(fitted("changed.csv --test 0.25"), weights("model.h5"), 0)
    close(result("eval model.h5 test.csv")["rmse"], report["test"]["rmse"], 1e-12)
    by_file = train(f"rest.csv --test test.csv {SHORT}")["test"]
    close(by_file["rmse"], train(f"data.csv --test 0.25 {SHORT}")["test"]["rmse"])


def test_the_same_seed_gives_the_same_bits(plant):
    first = fitted("plant.csv --iterations 40 --seed 7")
    close(fitted("plant.csv --iterations 40 --seed 7"), first, 0)
    different(fitted("plant.csv --iterations 40 --seed 8"), first)


def test_threads_change_only_rounding():
    write_regression("data.h5", regression(5000))
    assert train(f"data.h5 {SHORT} --threads 3 -o model.h5")["threads"] == 3
    close(weights("model.h5"), fitted(f"data.h5 {SHORT} --threads 1"))


@pytest.mark.parametrize("count", [1, 2])
def test_threads_follow_the_affinity_in_one_pool(count):
    """OpenBLAS starts a pool of its own only where there are two cores."""
    if count > 1 and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor needs OpenBLAS")
    write_noise(2000)
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    line = "train noise.h5 --device cpu --hidden 20,20 --validation 0 --time-limit 0.3 --json"
    seen = set()
    with started(line, wrapper=["taskset", "-c", cores]) as process:
        wait_for(process, lambda: seen.add(len(glob(f"/proc/{process.pid}/task/*"))))
        report = strict_json(process.stdout.read())
    assert max(seen) == report["threads"] <= count


@pytest.mark.parametrize(
    "options",
    [f"--activation {name}" for name in ("logistic", "bipolar", "relu", "tanh,relu")]
    + [f"--output-activation {name}" for name in ("logistic", "bipolar", "tanh", "relu")]
    + ["--slope 0.67 --amplitude 1.72 --output-activation tanh", "--activation bipolar --slope 3"]
    + ["--activation linear,tanh", "--scale minmax --scale-targets minmax", "--scale-targets none"]
    + ["--start he", "--start nguyen-widrow", "--start uniform", "--damping-rule classic"],
)
def test_each_kind_of_network_learns_and_predicts_as_numpy_does(plant, options):
    line = "plant.csv --hidden 8,6 --validation 0 --iterations 60"
    assert train(f"{line} {options} -o model.h5")["train"]["r2"] > 0.95
    close(predicted("model.h5 plant.csv"), forward("model.h5", plant[:, :3]), 1e-12)
    different(weights("model.h5"), fitted(line))


def test_the_model_holds_the_activations_that_were_asked_for(plant):
    run("train plant.csv --hidden 2,2,2 --activation relu,tanh,logistic --slope 2 --amplitude 3 "
        "--iterations 0 -o model.h5")  # fmt: skip
    assert [(at["activation"], at["slope"], at["amplitude"]) for at in layers("model.h5")] == [
        (b"relu", 1, 1),
        (b"tanh", 2, 3),
        (b"logistic", 2, 1),
        (b"linear", 1, 1),
    ]


def test_a_uniform_start_fills_its_range(plant):
    start = fitted("plant.csv --hidden 50 --start uniform --start-range 0.25 --iterations 0")
    assert -0.25 < start.min() < -0.2 and 0.2 < start.max() < 0.25


@pytest.mark.parametrize("scale", ["zscore", "minmax", "none"])
def test_scaling(plant, scale):
    train(f"plant.csv --scale {scale} --scale-targets {scale} {SHORT} -o model.h5")
    low, high = plant.min(0), plant.max(0)
    expected = {
        "zscore": (plant.mean(0), plant.std(0)),
        "minmax": ((low + high) / 2, (high - low) / 2),
        "none": (np.zeros(4), np.ones(4)),
    }[scale]
    for name, values in zip(("centre", "spread"), expected):
        found = np.r_[stored("model.h5", f"input/{name}"), stored("model.h5", f"output/{name}")]
        close(found, values, 1e-14)


def test_a_bounded_output_has_its_targets_well_inside_its_range(plant):
    train(f"plant.csv --output-activation logistic {SHORT} -o model.h5")
    centre, spread = (stored("model.h5", f"output/{name}") for name in ("centre", "spread"))
    scaled = (plant[:, 3] - centre) / spread
    close([scaled.min(), scaled.max()], [0.1, 0.9])
    refused("train plant.csv --output-activation tanh --scale-targets none", "'y'", "beyond")
    refused("train plant.csv --loss cross-entropy", "'y'", "--task classify")
    refused("train plant.csv --output-activation softmax", "--task classify")


@pytest.mark.parametrize(
    "options, stop",
    [
        ("--iterations 0", "iterations"),
        ("--time-limit 1e-9", "time"),
        ("--min-gradient 1e-3 --validation 0", "gradient"),
        ("--hidden 1 --min-gradient 0 --max-damping 1e3 --validation 0", "damping"),
    ],
)
def test_stops(plant, options, stop):
    assert train(f"plant.csv {options}")["stop"] == stop


def test_patience(plant):
    report = train("plant.csv --hidden 20 --patience 3 --regularization 0")
    assert report["stop"] == "validation" and report["iterations"] == report["best_iteration"] + 3


@pytest.mark.parametrize("measure, goal", [("squared", 0.1), ("relative", 0.03)])
def test_the_goal_is_in_the_targets_own_units(plant, measure, goal):
    plant[7, 3] = 0 if measure == "relative" else plant[7, 3]
    write_csv("data.csv", plant)
    report = train(f"data.csv {PLAIN} --hidden 12 --measure {measure} --goal {goal} --trace t.csv")
    errors, scores = trace("t.csv")["error"], report["train"]
    assert report["stop"] == "goal" and errors[-1] <= goal < errors[-2]
    close(errors[-1], scores["rmse"] ** 2 if measure == "squared" else scores["relative_error"])


def test_damping_and_regularization(plant):
    train(f"plant.csv {PLAIN} --damping 1e6 --damping-rule classic --iterations 2 --trace t.csv")
    close(trace("t.csv")["damping"], [1e6, 1e5, 1e4])
    assert list(trace("t.csv")["decay"]) == [0, 0, 0]
    line = "plant.csv --validation 0 --iterations 50 --regularization"
    assert np.linalg.norm(fitted(f"{line} 30")) < np.linalg.norm(fitted(f"{line} 0")) / 2


def test_wild_steps_are_rejected(plant):
    options = "--activation relu --hidden 8,8 --scale none --damping 1e-300 --iterations 20"
    train(f"plant.csv {PLAIN} {options} --trace t.csv")
    assert (np.diff(trace("t.csv")["loss"]) < 0).all()
    write_csv("huge.csv", plant * 1e200)
    refused(f"train huge.csv {options} --hidden 8,8 --start-range 1e100", "overflows", "scale")


def test_memory_is_planned_first(plant):
    line = "plant.csv --hidden 300,300 --iterations 1"
    report = train(f"{line} --memory 1G")
    assert (report["method"], report["solver"]) == ("lm", "dual")
    refused(f"train {line} --device {DEVICE} --solver normal --memory 1G", "normal", "91801", "MB")
    refused(f"train {line} --device {DEVICE} --memory 1K", "MB")


def test_init_takes_the_whole_model(plant):
    first = train(f"plant.csv {SHORT} --activation logistic --scale minmax -o first.h5")
    write_csv("more.csv", regression(50, seed=1)[:, ::-1], "y,c,b,a")
    train("more.csv --init first.h5 --iterations 0 --hidden 5 --target y -o same.h5")
    close(predicted("same.h5 plant.csv"), predicted("first.h5 plant.csv"), 0)
    assert result("inspect same.h5")["settings"]["scale"] == "minmax"
    further = train("plant.csv --init first.h5 --validation 0 --iterations 20 -o first.h5")
    assert further["train"]["rmse"] < first["train"]["rmse"]
    for option in ("--hidden 6", "--activation tanh", "--scale zscore", "--task classify",
                   "--target a", "--ignore b", "--start he", "--slope 2"):  # fmt: skip
        refused(f"train plant.csv --init same.h5 {option}", option.split()[0], "contradicts")


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory hides the program's")
def test_memory_holds_one_copy_of_a_ranks_rows():
    random = np.random.default_rng(0)
    for name, rows in (("small", 100_000), ("large", 700_000)):
        x = random.normal(size=(rows, 15))
        write_h5(f"{name}.h5", inputs=x, targets=x[:, 0] * x[:, 1])
    more_data = 600_000 * 16 * 8

    def growth(line, ranks=1):
        large, small = (
            peak_bytes(line.format(name), ranks=ranks) for name in ("large.h5", "small.h5")
        )
        return (large - small) / more_data

    fit = "train {} --device cpu --hidden 6 --iterations 2 --test 0.1 -o model.h5"
    assert 0.95 < growth(f"{fit} --solver normal") < 1.05
    assert 0.95 < growth(f"{fit} --solver iterative") < 1.05
    assert 0.3 < growth(fit, ranks=3) < 0.37
    assert growth("eval model.h5 {}") < 0.03
    assert growth("predict model.h5 {} -o /dev/null") < 0.03


@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_comparisons_fail_on_what_is_not_finite(wild):
    for pair in [([1, wild], [1, 2]), ([1, 2], [1, wild])]:
        with pytest.raises(AssertionError):
            close(*pair)
