"""Data ten times the size of --memory gives the results of data in memory, within that limit."""

import os

import numpy as np
import pytest
from support import (
    DEVICE,
    SANITIZED,
    SLOW,
    close,
    measured,
    refused,
    result,
    run,
    stored,
    strict_json,
    weights,
    write_h5,
)

ROWS = 2_000_000 if SLOW else 60_000
INPUTS = 40
MEMORY = ROWS * (INPUTS + 1) * 8 // 10
OVERHEAD = 128e6


def plant(rows, inputs):
    random = np.random.default_rng(0)
    x = random.random((rows, inputs), np.float32)
    y = np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * random.normal(size=rows)
    return x, y


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The first column can be row weights, some of them 0. Some cells are missing."""
    path = tmp_path_factory.mktemp("large") / "large.h5"
    x, y = plant(ROWS, INPUTS)
    x[::97, 0], x[::101, 5], y[::103] = 0, np.nan, np.nan
    write_h5(path, inputs=x, targets=y)
    return path


def limited(line, memory=MEMORY, ranks=1):
    """Runs within the limit, and checks that it leaves nothing behind."""
    os.mkdir("scratch")
    line += f" --device {DEVICE} --memory {memory} --scratch scratch"
    done, peak = measured(f"{line} --json", ranks=ranks)
    assert SANITIZED or DEVICE == "gpu" or peak < memory + OVERHEAD
    assert os.listdir("scratch") == []
    return strict_json(done.stdout)


def assert_same(first, second, exact=False):
    """Streaming to a GPU changes the order of full-batch sums."""
    close(first, second, 0 if exact or DEVICE == "cpu" else 1e-8)


@pytest.mark.parametrize(
    "options",
    [
        "--solver normal --hidden 2 --test 0.1",
        "--solver iterative --hidden 4 --weights 1",
        "--method adam --hidden 4 --pretrain cd:1 --weights 1",
    ],
)
def test_training(data, options):
    line = f"train {data} {options} --iterations 2"
    expected = result(f"{line} --device {DEVICE} -o whole.h5")
    found = limited(f"{line} -o streamed.h5")
    assert found["layout"]["ranks"][0]["held"] == ("paged" if DEVICE == "cpu" else "streamed")
    assert expected["layout"]["ranks"][0]["held"] == "resident"
    assert_same(weights("streamed.h5"), weights("whole.h5"), "adam" in options)
    for name in "train", "validation":
        assert_same(found[name]["rmse"], expected[name]["rmse"])


@pytest.mark.parametrize("options", ["--weights 1", "--mode online"])
def test_maps(data, options):
    line = f"som {data} --map 5x4 --iterations 1 {options}"
    expected = result(f"{line} --device {DEVICE} -o whole.h5")
    found = limited(f"{line} -o streamed.h5")
    assert_same(stored("streamed.h5", "map/codes"), stored("whole.h5", "map/codes"), True)
    assert found["quantization_error"] == expected["quantization_error"]


def test_search(data):
    line = f"search {data} --hidden 1:2 --folds 2 --iterations 2 --device {DEVICE}"
    expected = result(f"{line} -o whole")
    found = result(f"{line} --memory {MEMORY} -o streamed")
    assert_same(found["best"]["held_out"]["mean"], expected["best"]["held_out"]["mean"])
    assert_same(weights("streamed/best.h5"), weights("whole/best.h5"))


@pytest.mark.skipif(not SLOW, reason="each rank's share must be large; set MARQ_SLOW=1")
def test_ranks(data):
    line = f"train {data} --hidden 3 --iterations 3"
    run(f"{line} --device {DEVICE} -o whole.h5")
    limited(f"{line} -o streamed.h5", MEMORY // 2, ranks=2)
    close(weights("streamed.h5"), weights("whole.h5"))


def test_a_file_sorted_by_class_is_well_shuffled():
    """Past a million rows the order goes by blocks. A high, constant rate forgets earlier ones."""
    x, y = plant(1_100_000, 3)
    classes = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    order = np.argsort(classes, kind="stable")
    write_h5("sorted.h5", inputs=x[order], targets=classes[order])
    write_h5("mixed.h5", inputs=x, targets=classes)
    line = "--task classify --method sgd --hidden 4 --batch 64 --iterations 1 --validation 0"
    line += " --schedule constant"
    mixed = result(f"train mixed.h5 {line} --device {DEVICE}")
    result(f"train sorted.h5 {line} --device {DEVICE} -o whole.h5")
    found = limited(f"train sorted.h5 {line} -o streamed.h5", 5_000_000)
    assert_same(weights("streamed.h5"), weights("whole.h5"), True)
    assert found["train"]["accuracy"] > mixed["train"]["accuracy"] - 0.03 > 0.7


def test_a_scratch_folder_that_cannot_be_used(data):
    line = f"train {data} --device cpu --memory {MEMORY} --scratch"
    refused(f"{line} absent", "absent", "No such file", "--scratch", status=1)
    small_files = ("sh", "-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "sh")
    refused(f"{line} .", "File too large", "--scratch", status=1, wrapper=small_files)
    assert os.listdir() == []
