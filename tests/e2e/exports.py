"""Exports a model, and runs the result with a compiler or with onnxruntime."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import SLOW, run

PROGRAMS = Path(__file__).resolve().parent / "programs"
OPTIMIZE = "-O2" if SLOW else "-O0"
WARNINGS = "-pedantic -Wall -Wextra -Wconversion -Werror"
C_FLAGS = (
    f"-std=c99 {WARNINGS} -Wshadow -Wdouble-promotion -Wfloat-equal -Wcast-qual -Wvla "
    "-Wmissing-prototypes -Wundef"
)
FORTRAN_FLAGS = f"-std=f2003 {WARNINGS} -Wimplicit-interface -Warray-temporaries -fimplicit-none"


def tool(name):
    return shutil.which(name) or pytest.skip(f"there is no {name}")


def execute(line, *more, **options):
    name, *arguments = line.split()
    done = subprocess.run([tool(name), *arguments, *more], capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-3000:]
    return done.stdout.decode()


def features(declarations):
    marks = {"CLASSES": "net_class(", "CATEGORIES": "net_category(", "ENSEMBLE": "net_deviations("}
    text = Path(declarations).read_text(encoding="utf-8")
    return " ".join(f"-D{feature}" for feature, mark in marks.items() if mark in text)


def build_c(line, real, flags):
    run(f"export {line} -o net.c")
    run(f"export {line} -o net.h")
    execute(f"cc {C_FLAGS} {flags} -c net.c")
    options = f"-I. -DREAL={'float' if real == np.float32 else 'double'} {features('net.h')}"
    execute(f"cc {options} -o driver net.o", PROGRAMS / "driver.c", "-lm")


def build_fortran(line, _, flags):
    run(f"export {line} -o net.f90")
    assert max(map(len, Path("net.f90").read_bytes().splitlines())) <= 132
    execute(f"gfortran {FORTRAN_FLAGS} {flags} -fcheck=bounds -c net.f90")
    traps = "-ffpe-trap=zero -ffpe-summary=none"
    execute(f"gfortran {traps} {features('net.f90')} -o driver net.o", PROGRAMS / "driver.F90")


def drive(rows, real, categories):
    """For each row the driver writes a status, the class, the values from three functions, their
    deviations and the Jacobian. It prints names and the first input's numbers for `categories`."""
    rows.astype(real).tofile("rows.bin")
    words = execute("./driver", *categories).split("\0")[:-1]
    results = np.fromfile("results.bin", real).reshape(len(rows), -1)
    inputs = rows.shape[1]
    count = (results.shape[1] - 2) // (4 + inputs)
    values = results[:, 2 : 2 + 4 * count].reshape(len(rows), 4, count)
    for other in [1, 2]:
        np.testing.assert_array_equal(values[:, other], values[:, 0])
    np.testing.assert_array_equal(results[:, 0], np.isnan(values[:, 0]).any(1))
    assert words[inputs] == words[inputs + 1 + count] == ""
    rest = words[inputs + count + 2 :]
    return SimpleNamespace(
        values=values[:, 0],
        deviations=values[:, 3],
        classes=results[:, 1],
        jacobian=results[:, 2 + 4 * count :].reshape(len(rows), count, inputs),
        input_names=words[:inputs],
        value_names=words[inputs + 1 : inputs + 1 + count],
        class_names=rest[:count],
        numbers=[int(word) for word in rest[len(rest) - len(categories) :]],
    )


def run_onnx(session, rows, real, categories):
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, {"inputs": rows.astype(real)}), strict=True))
    notes = session.get_modelmeta().custom_metadata_map

    def listed(kind):
        return [notes[f"{kind}.{i}"] for i in range(len(notes)) if f"{kind}.{i}" in notes]

    first = listed("input.0")
    return SimpleNamespace(
        values=outputs["values"],
        deviations=outputs.get("deviations"),
        classes=outputs.get("class"),
        jacobian=None,
        input_names=listed("input"),
        value_names=listed("value"),
        class_names=listed("class"),
        numbers=[first.index(name) if name in first else -1 for name in categories],
    )


def load_onnx(line):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    run(f"export {line} -o net.onnx")
    onnx.checker.check_model("net.onnx", full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession("net.onnx", options, ["CPUExecutionProvider"])


def exported(language, model, precision="float64", flags=OPTIMIZE):
    """The exported model, as a function of raw rows."""
    line, real = f"{model} --precision {precision}", np.dtype(precision)
    if language == "onnx":
        session = load_onnx(line)
        return lambda rows, categories=(): run_onnx(session, rows, real, categories)
    {"c": build_c, "fortran": build_fortran}[language](line, real, flags)
    return lambda rows, categories=(): drive(rows, real, categories)
