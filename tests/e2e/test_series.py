"""--lags, against tables of delayed columns that numpy builds."""

import csv

import h5py
import numpy as np
import pytest
from support import (
    DEVICE,
    SHORT,
    close,
    fitted,
    forward,
    predict,
    refused,
    result,
    run,
    stored,
    train,
    write_csv,
)


@pytest.fixture
def tank(in_empty_folder):
    """tank.csv: an inflow u, and a level y that remembers two rows."""
    u, y = np.random.default_rng(0).uniform(-1, 1, 200), np.zeros(200)
    for t in range(2, 200):
        y[t] = 0.6 * y[t - 1] - 0.2 * y[t - 2] + np.tanh(u[t - 1]) + 0.3 * u[t]
    write_csv("tank.csv", np.c_[u, y], "u,y")
    return u, y


def delayed(u, y, input_lags, target_lags):
    t = np.arange(max(input_lags + target_lags), len(y))
    return np.column_stack([u[t - k] for k in input_lags] + [y[t - k] for k in target_lags]), y[t]


def numbers(line):
    return np.array([float(cell or "nan") for cell in predict(line)[1][:, -1]])


def simulate(u, y):
    """Fills in the missing values of y, one after another, for --lags 2."""
    y, outputs = y.copy(), []
    for t in range(2, len(y)):
        outputs.append(forward("m.h5", np.r_[u[t], u[t - 1], u[t - 2], y[t - 1], y[t - 2]])[0])
        y[t] = outputs[-1] if np.isnan(y[t]) else y[t]
    return outputs


@pytest.mark.parametrize(
    "options, input_lags, target_lags, ranks",
    [
        ("--lags 2", [0, 1, 2], [1, 2], 1),
        ("--lags 1:2,90 --input-lags 1:1", [1], [1, 2, 90], 3),
        ("--input-lags 2", [0, 1, 2], [], 1),
    ],
)
def test_lags_equal_a_table_of_delayed_columns(tank, options, input_lags, target_lags, ranks):
    x, y = delayed(*tank, input_lags, target_lags)
    write_csv("flat.csv", np.c_[x, y])
    expected = fitted(f"flat.csv {SHORT}")
    close(fitted(f"tank.csv {SHORT} {options}", ranks=ranks), expected)
    predictions = numbers("fitted.h5 tank.csv")
    assert np.isnan(predictions[: -len(y)]).all()
    close(predictions[-len(y) :], forward("fitted.h5", x)[:, 0])
    assert result("inspect fitted.h5")["target_lags"] == target_lags


def test_held_out_rows_are_the_last(tank):
    scores = train("tank.csv --lags 2 --test 0.2 --validation 0.1 --iterations 5 -o m.h5")
    x, y = delayed(*tank, [0, 1, 2], [1, 2])
    errors = (forward("m.h5", x)[:, 0] - y) ** 2
    close(scores["test"]["rmse"], errors[-40:].mean() ** 0.5)
    close(scores["validation"]["rmse"], errors[-60:-40].mean() ** 0.5)
    close(stored("m.h5", "input/centre"), x[:-60].mean(0))
    again = train("tank.csv --init m.h5 --test 0.2 --iterations 0")
    close(again["test"]["rmse"], scores["test"]["rmse"])


def test_predictions_feed_back(tank):
    u, y = tank
    train("tank.csv --lags 2 --hidden 4 --iterations 30 -o m.h5")
    free = simulate(u, np.r_[y[:2], np.full(198, np.nan)])
    close(numbers("m.h5 tank.csv --closed-loop")[2:], free)
    rmse = np.mean((free - y[2:]) ** 2) ** 0.5
    close(result("eval m.h5 tank.csv --closed-loop", ranks=2)["rmse"], rmse)
    assert result("eval m.h5 tank.csv")["rmse"] < rmse < 0.05
    future = np.r_[y[:150], np.full(50, np.nan)]
    write_csv("future.csv", np.c_[future, u], "y,u")
    close(numbers("m.h5 future.csv")[2:], simulate(u, future))
    write_csv("inflow.csv", u[:, None], "u")
    refused("predict m.h5 inflow.csv", "'y'", "--closed-loop")
    close(numbers("m.h5 inflow.csv --closed-loop")[40:], free[38:], 1e-4)


def test_a_lone_column_of_classes_goes_on_by_itself():
    write_csv("lights.csv", [[light] for light in ["red", "green", "amber"] * 20], "light")
    train("lights.csv --lags 1 --hidden 3 -o m.h5")
    write_csv("start.csv", [["light"], ["green"], ["NA"], ["NA"], ["NA"]])
    assert list(predict("m.h5 start.csv --header")[1][:, -1]) == ["", "amber", "red", "green"]


def test_an_empty_row_is_a_moment_too(tank):
    rows = np.column_stack(tank).tolist()
    write_csv("gap.csv", [*rows[:50], ["", ""], *rows[51:]], "u,y")
    write_csv("na.csv", [*rows[:50], ["NA", "NA"], *rows[51:]], "u,y")
    close(fitted(f"gap.csv --lags 2 {SHORT}"), fitted(f"na.csv --lags 2 {SHORT}"), 0)


def test_skipped_rows_never_shift_the_lags(tank):
    rows = np.column_stack(tank).tolist()
    write_csv("gap.csv", [*rows[:50], ["", ""], *rows[51:]], "u,y")
    run("convert gap.csv -o gap.h5")
    refused("train gap.h5 --lags 2", "empty rows")
    cells = list(map(str, tank[1]))
    refused("train - --lags 2", "NA", stdin="\n".join([*cells[:50], "", *cells[51:]]))
    plain, spaced = (fitted(f"- --lags 2 {SHORT}", stdin=end.join(cells)) for end in ("\n", "\n\n"))
    close(plain, spaced, 0)


def test_the_newest_row_may_not_come_first(tank):
    rows = list(zip(np.datetime64("2024-01-01") + np.arange(len(tank[0])), *tank))
    write_csv("up.csv", rows, "date,u,y")
    write_csv("down.csv", rows[::-1], "date,u,y")
    train(f"up.csv --lags 2 {SHORT} -o m.h5")
    run("convert down.csv -o down.h5")
    for line in ("train down.csv --lags 2", "train down.h5 --lags 2", "predict m.h5 down.csv"):
        refused(line, "backwards")
    train(f"down.h5 {SHORT}")


def test_a_search_fits_each_fold_to_its_past(tank):
    run(f"search tank.csv --lags 2 --hidden 2 --folds 3 --test 0.19 --device {DEVICE} -o study")
    with open("study/folds.csv") as folds, open("study/scores.csv") as scores:
        rows, fits = list(csv.DictReader(folds)), list(csv.DictReader(scores))
    assert [row["fold"] for row in rows] == list(np.repeat(["", 1, 2, 3, ""], [42, 40, 40, 40, 38]))
    assert [int(fit["train_rows"]) + int(fit["validation_rows"]) for fit in fits] == [40, 80, 120]
    sets = np.repeat(["train", "validation", "test"], [132, 30, 38])
    assert [row["final_set"] for row in rows] == list(sets)
    assert result("inspect study/best.h5")["input_lags"] == [0, 1, 2]


def test_only_a_model_with_lags_needs_the_newer_format(tank):
    for options, version in [("", 1), ("--lags 1", 2)]:
        train(f"tank.csv {SHORT} {options} -o m.h5")
        with h5py.File("m.h5") as model:
            assert model.attrs["version"] == version
    with h5py.File("m.h5", "r+") as model:
        model["output/lags"][0] = 0
    refused("predict m.h5 tank.csv", "/output/lags")


@pytest.mark.parametrize(
    "line, words",
    [
        ("train tank.csv --lags 0", "--lags takes"),
        ("train tank.csv --lags 3,2", "rising"),
        ("train tank.csv --input-lags 0:100001", "100000"),
        ("train tank.csv --lags 200", "lower the lags"),
        ("search tank.csv --lags 1 --split shuffled", "forward"),
        ("search tank.csv --lags 1 --group u", "one series"),
    ],
)
def test_mistakes(tank, line, words):
    refused(line, words)
