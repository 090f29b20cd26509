"""Columns that read two ways, options without effect, and models that cannot be trusted."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from support import (
    SHORT,
    close,
    fitted,
    forward,
    predict,
    predicted,
    refused,
    result,
    run,
    stored,
    train,
    write_csv,
    write_h5,
    write_regression,
)

CODES = np.array([2, 10, 30])


def notes(line):
    return [text for text in run(line).stderr.splitlines() if text.startswith("note: ")]


def has_note(line, words):
    return any(words in text for text in notes(line))


def categories(path, side):
    return [text.decode() for text in stored(path, f"{side}/categories")]


def test_declared_categories_may_be_mostly_numbers(plant):
    doors = np.array(["2", "3", "4", "5more"])[np.arange(120) % 4]
    write_csv("cars.csv", np.c_[doors, plant], "doors,a,b,c,y")
    refused("train cars.csv", "line 5", "5more", "--categories")
    train(f"cars.csv {SHORT} --categories doors --test cars.csv -o model.h5")
    assert categories("model.h5", "input") == ["2", "3", "4", "5more"]
    coded = np.c_[np.eye(4)[np.arange(120) % 4], plant[:, :3]]
    close(predicted("model.h5 cars.csv"), forward("model.h5", coded))
    assert result("inspect cars.csv --categories 1")["columns"][0]["kind"] == "category"
    refused("predict model.h5 cars.csv --categories a", "contradicts", "'a'")
    refused("train cars.csv --categories door", "--categories", "'door'")


@pytest.mark.parametrize("ranks", [1, 3])
def test_codes_in_hdf5_are_the_categories_that_they_are_in_text(plant, ranks):
    table = np.c_[plant[:, 0], CODES[np.arange(120) // 40], CODES[np.arange(120) % 2], plant[:, 3]]
    table[100, 1] = np.nan
    write_csv("codes.csv", table)
    write_regression("codes.h5", table)
    expected = fitted(f"codes.csv {SHORT} --categories 2:3")
    close(fitted(f"codes.h5 {SHORT} --categories 2,3", ranks=ranks), expected)
    assert categories("fitted.h5", "input") == ["", "2", "10", "30", "2", "10"]


def test_declared_categories_have_a_limit_and_make_a_target_classes():
    table = np.c_[np.arange(1200) / 7, np.arange(1200) % 3]
    write_csv("data.csv", table)
    write_h5("data.h5", inputs=table[:, 0], targets=table[:, 1])
    for name in ["data.csv", "data.h5"]:
        refused(f"train {name} --categories 1", "more than 1000")
        refused(f"train {name} --categories 2 --task regress", "--categories")
        assert train(f"{name} {SHORT} --categories 2")["classes"] == ["0", "1", "2"]


def test_numeric_classes_rise_and_keep_their_spelling():
    write_csv("data.csv", [[n % 3, ["10", "02", "9"][n % 3]] for n in range(30)], "x,code")
    train("data.csv --task classify -o model.h5")
    header, rows = predict("model.h5 data.csv")
    assert header == ["p_02", "p_9", "p_10", "code"]
    assert list(rows[:3, -1]) == ["10", "02", "9"]


def test_hdf5_without_targets_does_not_predict_its_last_input(plant):
    write_h5("data.h5", inputs=plant[:, :3], y=plant[:, 3])
    refused("train data.h5", "no /targets", "--targets-path")
    assert train(f"data.h5 {SHORT} --target 3")["inputs"] == 2


def test_a_name_in_another_case_is_pointed_out(plant):
    train(f"plant.csv {SHORT} -o model.h5")
    write_csv("new.csv", plant, "a,B,c,y")
    refused("predict model.h5 new.csv", "no column 'b'", "letter case", "B")
    refused("predict plant.csv model.h5", "cannot load the model", "plant.csv")


def test_a_last_column_of_remarks_points_to_the_target_option(plant):
    write_csv("noted.csv", [[*row, "checked"] for row in plant], "a,b,c,y,remarks")
    refused("train noted.csv", "'remarks'", "--target")


def test_numeric_identifiers_and_classes_get_a_note(plant):
    numbers = np.random.default_rng(0).permutation(120) + 8000
    write_csv("first.csv", np.c_[numbers, plant])
    write_csv("named.csv", np.c_[plant[:, :2], numbers, numbers % 2], "a,b,Case ID,y")
    assert has_note(f"train first.csv {SHORT}", "--ignore 1")
    assert has_note(f"train named.csv {SHORT}", "--ignore 3")
    assert has_note(f"train named.csv {SHORT}", "--task classify")
    for line in ["first.csv --ignore 1", "named.csv --ignore 3 --task regress", "plant.csv"]:
        assert notes(f"train {line} {SHORT} --device cpu") == []


@pytest.mark.parametrize("command", ["train", "som"])
def test_a_measurement_taken_for_labels_gets_a_note(plant, command):
    table = np.c_[np.arange(120) % 3, plant[:, :2], np.arange(120) % 61]
    write_csv("data.csv", table, "kind,a,b,size")
    write_regression("marked.h5", table)
    line = f"{command} --task classify --iterations 0 --device cpu"
    [note] = [text for text in notes(f"{line} data.csv") if "--target" in text]
    assert "'size', which has 61 different values in 120 rows" in note
    write_csv("pairs.csv", np.c_[table[:, :3], np.arange(120) % 60])
    for rest in ["data.csv --target size", "marked.h5", "pairs.csv"]:
        assert not has_note(f"{line} {rest}", "--target")


@pytest.mark.parametrize(
    "options, words",
    [
        ("plant.csv --activation relu --slope 2", "--slope has no effect"),
        ("plant.csv --activation logistic --amplitude 2", "--amplitude has no effect"),
        ("plant.csv --hidden none --activation relu", "--activation has no effect"),
        ("plant.csv --validation 0 --patience 2", "--patience has no effect"),
        ("plant.csv --device cpu --reduce nccl", "--reduce has no effect"),
        ("plant.csv --inputs-path /x", "do not apply"),
        ("plant.h5 --delimiter ';'", "do not apply"),
        ("plant.csv --test plant.csv", "is the training file"),
    ],
)
def test_an_option_in_vain_gets_a_note(plant, options, words):
    write_regression("plant.h5", plant)
    assert has_note(f"train {options} --iterations 1", words)


def test_test_rows_that_the_first_model_saw_get_a_note(plant):
    train(f"plant.csv {SHORT} --test 0.2 --seed 4 -o first.h5")
    again = "train plant.csv --init first.h5 --iterations 1"
    assert not has_note(f"{again} --test 0.2 --seed 4", "has seen")
    assert has_note(f"{again} --test 0.2", "has seen")
    assert has_note(f"{again} --test 0.3 --seed 4", "has seen")


def test_a_tiny_table_is_validated_on_request(plant):
    write_csv("tiny.csv", plant[:4])
    assert has_note("train tiny.csv --iterations 1", "--validation")
    assert train("tiny.csv --iterations 1 --validation 0.1")["validation"]["rows"] == 1


def test_only_a_trained_start_is_kept_and_it_gets_a_note():
    write_csv("twin.csv", [[0, 1], [0, -1]])
    line = "twin.csv --validation 0.5 --scale-targets none --regularization 0 --damping 100"
    assert train(f"{line} -o first.h5")["best_iteration"] == 1
    assert has_note(f"train {line} --patience 2", "after the first iteration")
    assert has_note(f"train {line} --init first.h5", "starting weights")


def test_divergence_is_an_error_and_saves_nothing(plant):
    write_csv("huge.csv", plant * 1e200)
    refused("train huge.csv --scale none --activation relu -o model.h5", "diverged", "scaling")
    assert not Path("model.h5").exists()


@pytest.mark.parametrize("task", ["regress", "classify"])
def test_an_output_that_overflows_is_an_error(task):
    write_csv("data.csv", [[n, n % 3] for n in range(30)])
    train(f"data.csv {SHORT} --activation linear --task {task} -o model.h5")
    with h5py.File("model.h5", "r+") as model:
        for name in ["layers/1/weights", "layers/2/weights"]:
            model[name][...] = 1e200
    refused("predict model.h5 data.csv -o out.csv", "data.csv", "row 1", "overflows")
    refused("eval model.h5 data.csv", "data.csv", "overflow")
    assert not Path("out.csv").exists()
