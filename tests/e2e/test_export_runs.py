"""Exported C, Fortran and ONNX, compiled and run, against predict and finite differences."""

import functools
import re
import shutil
from pathlib import Path

import export_cases
import h5py
import numpy as np
import pytest
from export_cases import CASES, HOSTILE
from exports import C_FLAGS, FORTRAN_FLAGS, execute, exported
from support import close, forward, run, slow, train, write_h5

LANGUAGES = ["c", "fortran", "onnx"]
each_language = pytest.mark.parametrize("language", LANGUAGES)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Makes a case once for all languages, and gives its model, raw rows and predictions."""

    @functools.cache
    def make(case):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp("case"))
            rows = case()
            run("predict m.h5 d.csv --device cpu --jacobian -o p.h5")
            with h5py.File("p.h5") as file:
                tables = [file[name] for name in ["inputs", "targets"] if name in file]
                names = [name.decode() for table in tables for name in table.attrs["names"]]
                cells = np.column_stack(tables)[-len(rows) :]
            return Path("m.h5").resolve(), rows, dict(zip(names, cells.T, strict=True))

    return make


def is_category(model):
    with h5py.File(model) as file:
        counts = [file[f"{side}/category_counts"][()] for side in ["input", "output"]]
        lags = [len(file[f"{s}/lags"]) if "lags" in file[s] else 0 for s in ["input", "output"]]
    return np.r_[np.tile(counts[0], max(lags[0], 1)), np.tile(counts[1], lags[1])] > 0


def check_predictions(got, columns, tolerance=1e-12):
    columns = dict(columns)
    for k, name in enumerate(got.value_names):
        close(got.values[:, k], columns.pop(name), tolerance)
        if f"sd_{name}" in columns:
            close(got.deviations[:, k], columns.pop(f"sd_{name}"), tolerance)
        for i, by in enumerate(got.input_names):
            slopes = columns.pop(f"d({name})/d({by})", np.zeros(len(got.values)))
            if got.jacobian is not None:
                close(got.jacobian[:, k, i], slopes, tolerance)
    for classes in columns.values():
        np.testing.assert_array_equal(got.classes, classes)


def check_jacobian(function, rows, categorical):
    """Central differences over rows without gaps, in steps sized to each input."""
    rows = rows[~np.isnan(rows[:, ~categorical]).any(1)]
    jacobian, numbers = function(rows).jacobian, np.flatnonzero(~categorical)
    assert (jacobian[:, :, categorical] == 0).all()
    steps = 1e-5 * np.eye(rows.shape[1])[numbers, None] * np.nan_to_num(rows.std(0))
    moved = np.array([rows + steps, rows - steps])
    above, below = function(moved.reshape(-1, rows.shape[1])).values.reshape(*moved.shape[:3], -1)
    for n, i in enumerate(numbers):
        close(jacobian[:, :, i], (above[n] - below[n]) / (2 * steps[n, 0, i]), 1e-5)


def check_refusals(function, rows, categorical):
    """Every other row is spoiled, and must not affect its neighbours."""
    faults = [(i, x) for i in np.flatnonzero(~categorical) for x in [np.inf, -np.inf]]
    faults += [(i, x) for i in np.flatnonzero(categorical) for x in [-1, 0.5, 99, 1e300, np.inf]]
    bad = np.tile(rows[0], (2 * len(faults), 1))
    for n, (i, x) in enumerate(faults):
        bad[2 * n, i] = x
    got = function(bad)
    assert np.isnan(got.values[::2]).all() and np.isfinite(got.values[1::2]).all()
    assert got.jacobian is None or np.isnan(got.jacobian[::2]).all()
    assert got.deviations is None or np.isnan(got.deviations[::2]).all()
    if got.value_names[0].startswith(("p_", "score_")):
        assert (got.classes[::2] == -1).all()


@each_language
@pytest.mark.parametrize("case", CASES)
def test_a_model_matches_predict(made, case, language):
    model, rows, columns = made(case)
    function = exported(language, model)
    check_predictions(function(rows), columns)
    check_refusals(function, rows, is_category(model))
    if language != "onnx":
        check_jacobian(function, rows, is_category(model))


@each_language
def test_float32(made, language):
    model, rows, columns = made(export_cases.ensemble_of_two_classes)
    got = exported(language, model, "float32", "-O2")(rows)
    assert got.values.dtype == np.float32
    check_predictions(got, columns, 1e-5)


@each_language
def test_names_stay_text(made, language):
    model, rows, columns = made(export_cases.hostile)
    names = sorted(HOSTILE, key=str.encode)
    got = exported(language, model, flags="-cpp" if language == "fortran" else "")(
        rows, [*names, "grö", "größer"]
    )
    assert got.input_names == HOSTILE and got.class_names == names
    assert got.value_names == [f"p_{name}" for name in names]
    assert got.numbers == [*range(len(names)), -1, -1]
    check_predictions(got, columns)
    for path in [*Path().glob("net.c"), *Path().glob("net.f90")]:
        assert '"größe"' in path.read_text(encoding="utf-8")


def test_lagged_inputs_are_named(made):
    run(f"export {made(export_cases.series)[0]} -o net.h")
    names = re.findall(r'input \d: "(.*)"', Path("net.h").read_text())
    assert names == ["a", "b", "a[t-2]", "b[t-2]", "c[t-1]", "y[t-1]", "c[t-3]", "y[t-3]"]


TWO_IN_C = """
#include <stdio.h>
#include "first.h"
#include "2nd-model.h"
int main(void) {
    double x[4] = {0.5, 3, 0.25, 1}, a[FIRST_VALUES], b[MODEL_2ND_MODEL_VALUES];
    int failed = first_predict(x, a) || model_2nd_model_predict(x, b);
    return failed || printf("%.17g %.17g", a[0], b[0]) < 0;
}
"""
TWO_IN_FORTRAN = """
program both
    use first_model
    use a_name_as_long_as_is_allowed_xyz_model
    real(first_real) :: x(4) = [0.5, 3.0, 0.25, 1.0], a(first_values), b(3)
    call first_predict(x, a)
    call a_name_as_long_as_is_allowed_xyz_predict(x, b)
    print *, a(1), b(1)
end program both
"""


@pytest.fixture
def two(made):
    """Two models, and the first value of each for the programs' inputs."""
    models = [made(case)[0] for case in [export_cases.every_activation, export_cases.stack]]
    x = np.array([[0.5, 3, 0.25, 1]])
    return *models, [forward(models[0], x[:, :2])[0, 0], forward(models[1], x)[0, 0]]


def test_two_models_link_into_one_c_program(two):
    for model, name in zip(two, ["first", "2nd-model"], strict=False):
        run(f"export {model} -o {name}.c")
        run(f"export {model} -o {name}.h")
    Path("main.c").write_text(TWO_IN_C)
    execute(f"cc {C_FLAGS} -c first.c 2nd-model.c")
    execute("cc main.c first.o 2nd-model.o -lm -o both")
    close(execute("./both").split(), two[2], 1e-12)
    execute(f"cc {C_FLAGS} -fsyntax-only -include first.c -include 2nd-model.c main.c")
    execute("c++ -x c++ main.c -x none first.o 2nd-model.o -o both")


def test_two_models_link_into_one_fortran_program(two):
    run(f"export {two[0]} -o first.f90")
    run(f"export {two[1]} --name a_name_as_long_as_is_allowed_xyz -o second.f90")
    Path("main.f90").write_text(TWO_IN_FORTRAN)
    execute(f"gfortran {FORTRAN_FLAGS} first.f90 second.f90 main.f90 -o both")
    close(execute("./both").split(), two[2], 1e-12)


def test_the_c_suits_firmware(made):
    """Nothing writable, no call but to the maths library, and a stack that is known."""
    run(f"export {made(export_cases.softmax)[0]} -o net.c")
    execute(f"cc {C_FLAGS} -Os -fno-pic -fno-stack-protector -fstack-usage -c net.c")
    symbols = [line.split()[-2:] for line in execute("nm net.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert {name for kind, name in symbols if kind == "U"} <= {"exp", "tanh", "memset"}
    frames = [line.split("\t") for line in Path("net.su").read_text().splitlines()]
    assert all(int(size) < 1000 and kind != "dynamic" for _, size, kind in frames)


def random_network(inputs, hidden, outputs):
    random = np.random.default_rng(1)
    x = random.normal(size=(8, inputs))
    write_h5("d.h5", inputs=x, targets=random.normal(size=(8, outputs)))
    train(f"d.h5 --hidden {hidden} --method rprop --iterations 1 --validation 0 -o m.h5")
    return x


@each_language
@pytest.mark.parametrize("hidden", ["40,40", pytest.param("900,1000", marks=slow)])
def test_tables_of_many_statements(language, hidden):
    x = random_network(100, hidden, 10)
    close(exported(language, "m.h5")(x).values, forward("m.h5", x), 1e-12)


@each_language
def test_extreme_constants(made, language):
    model, rows, _ = made(export_cases.stack)
    shutil.copy(model, "m.h5")
    with h5py.File("m.h5", "r+") as file:
        file["layers/1/weights"][0] = [5e-324, -2.2250738585072014e-308, -0.0, 1e-300]
        file["layers/1/bias"][1:4] = [1.7976931348623157e308, 123456789012345, -1e22]
    close(exported(language, "m.h5")(rows).values, forward("m.h5", rows), 1e-12)


@each_language
def test_tiny_probabilities_keep_their_digits(made, language):
    model, rows, _ = made(export_cases.series_of_classes)
    shutil.copy(model, "m.h5")
    with h5py.File("m.h5", "r+") as file:
        file["layers/2/bias"][0] = -60
    ratios = exported(language, "m.h5")(rows).values[:, 1] / forward("m.h5", rows)[:, 0]
    close(ratios, np.ones(len(rows)), 1e-12)


@slow
def test_other_compilers_find_no_fault(made):
    for case in [*CASES, export_cases.hostile]:
        for precision in ["float64", "float32"]:
            run(f"export {made(case)[0]} --precision {precision} -o net.c")
            execute(f"clang {C_FLAGS} -O2 -c net.c")
            execute(f"cc {C_FLAGS} -O3 -c net.c")
            execute("c++ -x c++ -pedantic -Wall -Wextra -Werror -fsyntax-only net.c")
