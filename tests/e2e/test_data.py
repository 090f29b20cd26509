"""From users' columns to inputs and targets, and back through predict and eval."""

import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import (
    SHORT,
    close,
    clusters,
    fitted,
    forward,
    predict,
    predicted,
    refused,
    regression,
    result,
    run,
    stored,
    trace,
    train,
    weights,
    write_csv,
    write_h5,
    write_regression,
)
from test_formats import write_every_format


def test_every_form_of_a_table_gives_the_same_model(plant):
    expected = fitted(f"plant.csv {SHORT}")
    text = Path("plant.csv").read_text()
    Path("tabs.txt").write_text(text.replace(",", "\t"))
    Path("german.csv").write_text(text.replace(",", ";").replace(".", ","))
    write_csv("latin.csv", plant, "größe,b,c,y", encoding="latin-1")
    write_csv("years.csv", plant, "1990,2000,2010,2020")
    write_csv("moved.csv", np.c_[plant[:, 3], plant[:, 0] ** 2, plant[:, :3], np.ones(120)])
    write_csv("inputs.csv", plant[:, :3])
    write_csv("targets.csv", np.c_[np.arange(120), plant[:, 3]], "key,y")
    write_regression("plain.h5", plant)
    write_h5("paths.h5", x=plant[:, :3], t=plant[:, 3:])
    write_h5("inputs.h5", inputs=plant[:, :3])
    write_h5("two.h5", inputs=plant[:, :3], targets=plant[:, [3, 3]])
    for line in (
        "tabs.txt",
        "tabs.txt --delimiter tab",
        "german.csv --delimiter ';' --decimal ,",
        "latin.csv --encoding latin1",
        "years.csv --header --target 2020",
        "moved.csv --no-header --target 1 --ignore 2 --ignore 6:6",
        "inputs.csv --labels targets.csv --target y",
        "inputs.h5 --labels plain.h5",
        "plain.h5",
        "two.h5 --target 5",
        "paths.h5 --inputs-path /x --targets-path /t",
        "-",
    ):
        close(fitted(f"{line} {SHORT}", stdin=text), expected, 1e-12)


def test_a_name_may_hold_commas_but_not_be_another_columns_number(plant):
    Path("odd.csv").write_text('"power, MW",3,c,y\n' + Path("plant.csv").read_text()[8:])
    assert train(f"odd.csv --target 'power, MW,y' {SHORT}")["targets"] == ["power, MW", "y"]
    refused("train odd.csv --target 3", "both a number and the name", "2:2")


def test_numbers_ignore_the_locale(plant, tmp_path):
    build = ["localedef", "-i", "de_DE", "-f", "UTF-8", str(tmp_path / "de_DE.UTF-8")]
    if not shutil.which("localedef") or subprocess.run(build, capture_output=True).returncode:
        pytest.skip("the de_DE locale cannot be built here")
    # glibc's newlocale leaks its copy of LOCPATH.
    german = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8", "ASAN_OPTIONS": "detect_leaks=0"}
    line = f"plant.csv {SHORT} --damping 2.5"
    train(f"{line} -o clean.h5")
    text = Path("plant.csv").read_text()
    Path("german.csv").write_text(text.replace(",", ";").replace(".", ","))
    for form in ["plant.csv", "german.csv", *write_every_format(plant)]:
        close(fitted(line.replace("plant.csv", form), env=german), weights("clean.h5"), 0)
    line = "predict clean.h5 plant.csv"
    assert run(line, env=german).stdout == run(line).stdout


def test_files_open_while_another_program_locks_them(plant):
    write_regression("data.h5", plant)
    train(f"data.h5 {SHORT} -o model.h5")
    with open("data.h5") as data, open("model.h5") as model:
        for file in (data, model):
            subprocess.run(["flock", "-x", "0"], stdin=file, check=True)
        assert result("eval model.h5 data.h5")["rows"] == 120


def test_several_outputs_with_missing_cells():
    table = regression(300)
    table = np.c_[table, 1000 * table[:, 0] ** 2]
    table[::7, 1] = table[::5, 3] = table[::10, 4] = np.nan
    write_csv("data.csv", np.nan_to_num(table, nan=-999), "a,b,c,y,z")
    done = run(f"train data.csv --missing -999 --target y,z {SHORT} -o model.h5")
    assert "43 missing input" in done.stderr and "90 missing target" in done.stderr
    close(stored("model.h5", "input/fill"), np.nanmean(table[:, :3], 0), 1e-14)
    header, rows = predict("model.h5 data.csv --missing -999")
    outputs, targets = forward("model.h5", table[:, :3]), table[:, 3:]
    assert header == ["y", "z"]
    close(rows, outputs, 1e-12)
    squares = (outputs - targets) ** 2
    scores = result("eval model.h5 data.csv --missing -999")
    assert scores["rows"] == 300
    close(scores["rmse"], np.sqrt(np.nanmean(squares)), 1e-12)
    close(scores["r2"], np.mean(1 - np.nanmean(squares, 0) / np.nanvar(targets, 0)), 1e-12)
    close(scores["relative_error"], np.nanmean(np.abs(1 - outputs / targets)), 1e-9)


def test_text_columns(plant):
    colours = np.array(["red", "blue", "", "7"])[np.arange(120) % 4]
    rows = [[f"id{n}", colours[n], *row] for n, row in enumerate(plant)]
    write_csv("data.csv", rows, "id,colour,a,b,c,y")
    done = run(f"train data.csv {SHORT} -o model.h5")
    assert "'id' holds identifiers" in done.stderr
    categories = stored("model.h5", "input/categories").astype(str)
    assert list(categories) == ["", "7", "blue", "red"]
    assert list(stored("model.h5", "input/spread")[:4]) == [1, 1, 1, 1]
    expected = forward("model.h5", np.c_[colours[:, None] == categories, plant[:, :3]])
    close(predicted("model.h5 data.csv"), expected, 1e-12)
    for n in (0, 2, 3):
        write_csv("one.csv", [rows[n][1:5]], "colour,a,b,c")
        close(predicted("model.h5 one.csv"), expected[n : n + 1], 1e-12)
        write_csv("one.csv", [rows[n][1:5]] * 2)
        close(predicted("model.h5 one.csv")[0], expected[n], 1e-12)
    write_csv("new.csv", [["red", 1, 2, 3], ["green", 1, 2, 3]], "colour,a,b,c")
    refused("predict model.h5 new.csv -o out.csv", "new.csv, line 3", "'colour'", "'green'")
    write_csv("new.csv", [["red", "low", 2, 3]], "colour,a,b,c")
    refused("predict model.h5 new.csv -o out.csv", "new.csv, line 2", "'a'", "'low'")


def test_columns_are_matched_by_name(plant):
    report = train(f"plant.csv {SHORT} -o model.h5")
    expected = forward("model.h5", plant[:, :3])
    write_csv("mixed.csv", [["x", *row] for row in plant[:, [2, 3, 0, 1]]], "extra,c,y,a,b")
    write_csv("bare.csv", plant[:, [1, 0, 2]], "b,a,c")
    write_csv("short.csv", plant[:, [0, 1, 3]], "a,b,y")
    write_csv("y.csv", plant[:, 3:])
    close(predicted("model.h5 mixed.csv"), expected, 1e-12)
    close(predicted("model.h5 bare.csv"), expected, 1e-12)
    assert result("eval model.h5 mixed.csv") == pytest.approx(report["train"], rel=1e-12)
    assert result("eval model.h5 bare.csv --labels y.csv") == result("eval model.h5 mixed.csv")
    tested = train(f"plant.csv {SHORT} --test bare.csv --test-labels y.csv")
    assert tested["test"] == tested["train"]
    refused("predict model.h5 short.csv", "short.csv", "'c'")
    refused("eval model.h5 bare.csv", "bare.csv", "'y'")
    refused("train plant.csv --test short.csv", "short.csv", "'c'")


def test_a_labels_file_takes_the_place_of_the_datas_own_targets(plant):
    write_csv("labels.csv", np.c_[-plant[:, 3], plant[:, 0]], "y,z")
    write_csv("turned.csv", np.c_[plant[:, 0], -plant[:, 3]], "z,y")
    report = train(f"plant.csv --labels labels.csv {SHORT} -o model.h5")
    assert (report["inputs"], report["targets"]) == (3, ["y", "z"])
    assert result("eval model.h5 plant.csv --labels turned.csv") == report["train"]


def test_options_may_repeat_what_the_model_knows(plant):
    columns = "--target c --ignore y --task regress"
    report = train(f"plant.csv {columns} {SHORT} -o model.h5")
    assert result(f"eval model.h5 plant.csv {columns}") == report["train"]
    assert predict(f"model.h5 plant.csv {columns}")[0] == ["c"]
    for option in ("--target y", "--target a", "--ignore a", "--task classify"):
        refused(f"eval model.h5 plant.csv {option}", "contradicts")


def test_columns_without_names_are_matched_by_position(plant):
    table = np.c_[plant[:, 3], plant[:, :3], np.arange(120), np.ones(120)]
    write_csv("data.csv", table)
    rmse = train(f"data.csv --target 1 --ignore 5,6 {SHORT} -o model.h5")["train"]["rmse"]
    expected = forward("model.h5", plant[:, :3])
    write_regression("data.h5", plant)
    close(predicted("model.h5 data.h5"), expected, 1e-12)
    close(result("eval model.h5 data.h5")["rmse"], rmse, 1e-12)
    for first, last in ((0, 6), (0, 4), (1, 6), (1, 4)):
        write_csv("new.csv", table[:, first:last])
        close(predicted("model.h5 new.csv"), expected, 1e-12)
        if first == 0:
            close(result("eval model.h5 new.csv")["rmse"], rmse, 1e-12)
        else:
            refused("eval model.h5 new.csv", "new.csv", "targets")
    write_csv("new.csv", table[:, :2])
    refused("predict model.h5 new.csv", "2 columns", "3 inputs")


def test_positions_that_could_mean_two_things_are_refused(plant):
    write_csv("data.csv", np.c_[np.arange(120), plant])
    train(f"data.csv --ignore 1 {SHORT} -o model.h5")
    write_csv("new.csv", plant)
    refused("predict model.h5 new.csv", "may lack")


@pytest.mark.parametrize("delimiter, header", [(",", True), (",", False), ("\t", True)])
@pytest.mark.parametrize("gap", [2, 200000])
def test_predict_keeps_empty_rows_but_not_those_below_the_table(plant, delimiter, header, gap):
    train(f"plant.csv {SHORT} -o model.h5")
    inputs = np.full((gap + 11, 3), np.nan)
    inputs[1:6], inputs[-5:] = plant[:5, :3], plant[5:10, :3]
    rows = [["" if np.isnan(cell) else cell for cell in row] for row in inputs]
    rows = [*rows[:3], [], *rows[3:], rows[0], [], rows[0]]
    write_csv("new.csv", rows, "a,b,c" if header else None, delimiter)
    done = run("predict model.h5 new.csv")
    close(np.array(done.stdout.split()[1:], float), forward("model.h5", inputs).ravel())
    assert "skipped 2 empty rows below the table" in done.stderr


def test_predict_and_eval_go_through_many_blocks_in_order(plant):
    train(f"plant.csv {SHORT} -o model.h5")
    table = regression(70_001, seed=2)
    write_regression("long.h5", table)
    expected = forward("model.h5", table[:, :3])[:, 0]
    assert result("predict model.h5 long.h5 -o out.csv")["rows"] == 70_001
    close(np.loadtxt("out.csv", skiprows=1), expected, 1e-12)
    close(result("eval model.h5 long.h5")["rmse"], np.sqrt(np.mean((expected - table[:, 3]) ** 2)))


@pytest.mark.parametrize(
    "classes, options, outputs, prefix",
    [
        (2, "", 1, "p"),
        (2, "--output-activation softmax", 2, "p"),
        (2, "--loss squared", 1, "p"),
        (2, "--output-activation tanh", 1, "score"),
        (3, "", 3, "p"),
        (3, "--loss squared", 3, "score"),
        (3, "--output-activation logistic", 3, "score"),
    ],
)
def test_classes(classes, options, outputs, prefix):
    x, labels = clusters(150, classes)
    names = np.array(["ant", "bee, queen", "größe"])[:classes]
    write_csv("data.csv", zip(*x.T, names[labels]), "u,v,kind")
    report = train(f"data.csv {options} --validation 0 --iterations 8 -o model.h5 --trace t.csv")
    assert report["outputs"] == outputs and report["train"]["accuracy"] > 0.95
    expected = forward("model.h5", x)
    expected = np.c_[1 - expected, expected] if outputs == 1 else expected
    header, rows = predict("model.h5 data.csv")
    assert header == [f"{prefix}_{name}" for name in names] + ["kind"]
    close(rows[:, :-1], expected, 1e-12)
    assert list(rows[:, -1]) == list(names[expected.argmax(1)])
    scores = result("eval model.h5 data.csv")
    close(scores["accuracy"], np.mean(expected.argmax(1) == labels), 1e-15)
    last = trace("t.csv")[-1]
    close([last["loss"], 1 - last["error"]], [scores["loss"], scores["accuracy"]])


def test_numeric_classes_in_every_form():
    x, labels = clusters(90, 3)
    values = np.array([-1, 2, 10])[labels]
    spelt = [("{}", "{}.0", "{:+}")[n % 3].format(value) for n, value in enumerate(values)]
    write_csv("text.csv", zip(*x.T, spelt))
    write_h5("numbers.h5", inputs=x, targets=values.astype("i1"))
    write_h5("one-hot.h5", inputs=x, targets=np.eye(3)[labels])
    write_csv("one-hot.csv", np.c_[x, np.eye(3)[labels]], "u,v,p,q,r")
    report = train(f"text.csv --task classify {SHORT} -o model.h5")
    assert report["classes"] == ["-1", "2", "10"]
    assert set(predict("model.h5 text.csv")[1][:, -1]) == {"-1", "2", "10"}
    for data in ("text.csv", "numbers.h5", "one-hot.h5"):
        assert result(f"eval model.h5 {data}") == pytest.approx(report["train"], rel=1e-12)
    for data in ("numbers.h5", "one-hot.h5", "one-hot.csv --target 3:5"):
        close(fitted(f"{data} --task classify {SHORT}"), weights("model.h5"), 1e-12)
        assert result(f"eval fitted.h5 {data}") == pytest.approx(report["train"], rel=1e-9)
    write_csv("new.csv", [[0, 0, 2], [0, 0, 5]])
    refused("eval model.h5 new.csv", "line 2", "'5'")


def test_zeros_and_ones_are_a_regression_unless_asked():
    x, labels = clusters(60, 2)
    write_csv("data.csv", np.c_[x, labels])
    assert "rmse" in train(f"data.csv {SHORT}")["train"]
    assert train(f"data.csv {SHORT} --loss cross-entropy")["train"]["r2"] > 0.8
    assert train("data.csv --task classify --goal 0.02")["stop"] == "goal"


@pytest.mark.parametrize(
    "rows, options, words",
    [
        ([[n, "a"] for n in range(9)], "", "fewer than two classes"),
        ([[n, "ab"[n % 2]] for n in range(9)], "--task regress", "holds 'a'"),
        ([[n, n, "ab"[n % 2]] for n in range(9)], "--target 2:3", "only target"),
        ([[n, f"id{n}"] for n in range(300)], "", "identifiers"),
        ([["a", "b", "y"]] + [[n, n, ""] for n in range(9)], "", "'y' is empty"),
        ([[n] for n in range(9)], "", "no column is left to be an input"),
        ([[n, 1, n // 8] for n in range(9)], "--target 2:3 --task classify", "line 9"),
        ([[n, 0, n] for n in range(9)], "--weights 2", "weight above 0"),
        ([[n, n] for n in range(9)], "--labels plant.csv", "120 rows"),
    ],
)
def test_unusable_targets(plant, rows, options, words):
    write_csv("data.csv", rows)
    refused(f"train data.csv {options}", words)


def test_a_continuous_target_is_not_thousands_of_classes():
    write_h5("data.h5", inputs=np.arange(2000.0)[:, None], targets=np.arange(2000.0))
    refused("train data.h5 --task classify", "more than 1000")


def test_an_infinity_matters_only_in_a_column_that_is_used(plant):
    write_regression("data.h5", plant)
    with h5py.File("data.h5", "r+") as file:
        file["inputs"][17, 1] = np.inf
    refused("train data.h5", "data.h5", "17", "infinite")
    assert train(f"data.h5 --ignore 2 {SHORT}")["inputs"] == 2
    assert result("inspect data.h5")["columns"][1]["infinite"] == 1
