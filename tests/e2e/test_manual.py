"""The commands of the README and the tutorial, as those pages give them."""

import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from exports import execute
from support import ENVIRONMENT, MARQ, ROOT, close, predict, result

# Building, installing and Slurm have tests of their own.
ELSEWHERE = re.compile(r"^(?:\w+=\S+ )*(jobs/|git |cmake |cpack|cd build|sudo |sbatch ).*\n", re.M)


def blocks(page):
    """Each block's language and text, and the file that the line before it says to save it as."""
    pattern = r"(?:as\s`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```"
    return re.findall(pattern, (ROOT / page).read_text(), re.S | re.M)


def lacks(script):
    if "gfortran " in script and not shutil.which("gfortran"):
        return "gfortran"
    if "python3 " in script and not importlib.util.find_spec("onnxruntime"):
        return "onnxruntime"
    return None


def follow(page):
    """Returns what the page's commands print, and the tools for want of which some did not run."""
    Path("build").mkdir()
    Path("build/marq").symlink_to(MARQ)
    folders = [Path("build").resolve(), Path(sys.executable).parent, ENVIRONMENT["PATH"]]
    settings = {**ENVIRONMENT, "PATH": os.pathsep.join(map(str, folders))}
    shown, missing = "", []
    for name, language, text in blocks(page):
        if name:
            Path(name).write_text(text)
        elif language == "sh" and lacks(text):
            missing.append(lacks(text))
        elif language == "sh":
            shown += execute("bash -euo pipefail -c", ELSEWHERE.sub("", text), env=settings)
    return shown, missing


def test_the_readme():
    shown, missing = follow("README.md")
    assert not missing and "rmse" in shown
    assert result("eval plant.h5 plant.csv")["r2"] > 0.9


def test_the_tutorial():
    shown, missing = follow("docs/tutorial.md")
    assert 0.9 < result("eval plant.h5 new.csv")["rmse"] < 1.3
    assert all("<svg" in Path(page).read_text() for page in ["first.html", "study.html"])
    header, rows = predict("plant.h5 middle.csv --jacobian")
    y, slope = (float(rows[0, header.index(name)]) for name in ["y", "d(y)/d(x4)"])
    close([y, slope], [14.57, 10], 0.1)
    assert shown.count(f"y = {y:.6f}") == 3 - len(missing)
    assert f"slope along x4 = {slope:.6f}" in shown
    if missing:
        pytest.skip(f"the rest passed, but there is no {' or '.join(missing)}")
