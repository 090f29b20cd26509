"""What marq export writes and refuses. test_export_runs.py compiles and runs the files."""

import os
import pty
import re
import subprocess
from pathlib import Path

import export_cases
import h5py
import pytest
from support import ROOT, command, refused, result, run, train, write_h5

FIXTURES = ROOT / "tests/unit/fixtures"
MODEL, MAP = FIXTURES / "model-v1.h5", FIXTURES / "map-v1.h5"
ENDINGS = {"c": "c", "h": "h", "fortran": "f90", "onnx": "onnx"}


@pytest.mark.parametrize("fixture", ["model-v1", "ensemble-v1", "series-v2"])
def test_the_format_is_named_or_goes_by_the_ending(fixture):
    model = FIXTURES / f"{fixture}.h5"
    for name, ending in ENDINGS.items():
        report = result(f"export {model} -o net.{ending}")
        assert report == {"format": name, "output": f"net.{ending}", "name": "net"}
        run(f"export {model} --format {name} --name net -o other")
        assert Path("other").read_bytes() == Path(f"net.{ending}").read_bytes()
    assert Path("net.c").read_text().startswith(Path("net.h").read_text())


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("./Pump-2.v3.c", "Pump_2_v3"),
        ("2d.c", "model_2d"),
        ("_größe_.c", "model_gr_e"),
        (".c", "model"),
        ("-", "model"),
        ("x" * 50 + ".c", "x" * 32),
    ],
)
def test_the_name_comes_from_the_files(path, name):
    shown = run(f"export {MODEL} --format c -o {path}").stdout
    assert f"int {name}_predict(" in (shown or Path(path).read_text())


def test_refusals_leave_the_file_as_it_was():
    Path("net.c").write_text("mine")
    for name in ["2d", "a-b", "größe", "_x", "x" * 33, "'a;b()'"]:
        refused(f"export {MODEL} --name {name} -o net.c", "--name", "letter")
    refused(f"export {MODEL} --precision bfloat16 -o net.c", "float64 or float32")
    refused(f"export {MODEL} --data {MODEL} -o net.c", "takes no --data")
    refused(f"export {MODEL} --format java -o net.c", "c, h, fortran, onnx", "'java'")
    refused(f"export {MODEL}", "--format", "c, h, fortran, onnx")
    refused(f"export {MAP} -o net.c", "for a network", "wts, bm, umx")
    refused(f"export {MAP} --format wts --name x -o net.c", "takes no --name")
    assert os.listdir() == ["net.c"] and Path("net.c").read_text() == "mine"
    refused(f"export {MODEL} --format c -o /dev/full", "No space", status=1)


@pytest.mark.parametrize(("array", "value"), [("input/centre", 1e39), ("input/spread", 1e-39)])
def test_float32_refuses_what_it_cannot_hold(plant, array, value):
    train("plant.csv --iterations 0 -o m.h5")
    with h5py.File("m.h5", "r+") as file:
        file[array][0] = value
    refused("export m.h5 --precision float32 -o m.onnx", "range of float32")
    run("export m.h5 -o m.onnx")


def test_onnx_is_not_shown_on_a_terminal():
    ends = pty.openpty()
    line = command(f"export {MODEL} --format onnx")
    done = subprocess.run(line, stdout=ends[1], stderr=subprocess.PIPE, text=True, timeout=60)
    for end in ends:
        os.close(end)
    assert done.returncode == 2 and "-o FILE.onnx" in done.stderr


def test_names_appear_only_in_the_opening_comment():
    export_cases.hostile()
    with h5py.File("m.h5", "r+") as file:
        file["input/names"][2:5] = ["größe".encode(), b"return\r", b"why??/\n"]
    legend, code = run("export m.h5 --format c").stdout.split("*/", 1)
    assert '"größe"' in legend and '"</script>"' in legend and r'"two\x0alines"' in legend
    assert all(line.startswith(" ") and line.isprintable() for line in legend.split("\n")[1:])
    assert not re.search(r"\?\?|\\$", legend, re.M)
    assert code.isascii() and "script" not in code


def test_work_that_would_overflow_the_stack_is_the_callers():
    write_h5("d.h5", inputs=[[0], [1]], targets=[0, 1])
    train("d.h5 --hidden 200000 --method rprop --iterations 0 -o m.h5")
    header = run("export m.h5 --format h").stdout
    assert "model_evaluate(" in header and "model_predict(" not in header
