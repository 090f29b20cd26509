"""The public files in the folder that MARQ_DATA names have their published shapes."""

import os
import shlex
from pathlib import Path

import pytest
from support import result

pytestmark = pytest.mark.skipif("MARQ_DATA" not in os.environ, reason="MARQ_DATA is not set")
DATA = shlex.quote(str(Path(os.environ.get("MARQ_DATA", "")).resolve()))

SHAPES = {
    "magic04.data": (19020, 11),
    "parkinsons.data": (195, 24),
    "synth.tr": (250, 3),
    "synth.te": (1000, 3),
    "wine.data": (178, 14),
    "wdbc.data": (569, 32),
    "poker-hand-training-true.data": (25010, 11),
    "airfoil_self_noise.dat": (1503, 6),
    "Folds5x2_pp.csv": (9568, 5),
    "concrete.csv": (1030, 9),
    "kin8nm.txt": (8192, 9),
    "mnist/train-images-idx3-ubyte.gz": (60000, 784),
    "mnist/train-labels-idx1-ubyte.gz": (60000, 1),
    "mnist/t10k-images-idx3-ubyte.gz": (10000, 784),
    "mnist/t10k-labels-idx1-ubyte.gz": (10000, 1),
    "fann/building.train": (2104, 17),
    "fann/building.test": (2104, 17),
    "fann/thyroid.train": (3600, 24),
    "fann/thyroid.test": (3600, 24),
    "fann/robot.train": (374, 51),
    "fann/robot.test": (594, 51),
    "fann/two-spiral.train": (193, 3),
    "fann/two-spiral.test": (193, 3),
    "Hepta.lrn": (212, 4),
    "Hepta.cls": (212, 2),
    "rgbs.lrn": (28, 4),
    "rgbs.svm": (28, 3),
    "heart_scale": (270, 14),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape(name):
    table = result(f"inspect {DATA}/{name}")
    assert (table["rows"], len(table["columns"])) == SHAPES[name]
    assert all(column["kind"] != "mixed" and not column["missing"] for column in table["columns"])
