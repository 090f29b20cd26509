"""Resuming from the rows that were saved of standard input and large text."""

import os
from pathlib import Path

import numpy as np
import pytest
from checkpoints import assert_same_model, pause
from studies import assert_same_study, contents, search
from support import DEVICE, close, refused, regression, run, weights, write_csv


@pytest.fixture
def messy(plant):
    """A table as text, with identifiers, categories, weights, groups and gaps."""
    rows = [
        [
            f"id{n}",
            "abc"[n % 3],
            n % 4,
            "-9" if n == 5 else a,
            b,
            1 + n % 2,
            n // 4,
            y,
            "no"[int(y > 10)],
        ]
        for n, (a, b, _, y) in enumerate(plant)
    ]
    write_csv("messy.csv", rows, "id,kind,code,a,b,w,g,y,class", ";")
    return Path("messy.csv").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "train - --target 8 --ignore g,class --weights w --categories code --missing -9 --test 0.1",
        "train - --target code --task classify --method adam --delimiter ';'",
        "train - --target y --ignore 1:7,9 --lags 2",
        "som - --target kind --weights 6 --map 3x3",
        "som - --map 3x3 --mode online",
    ],
)
def test_standard_input_is_saved_once(messy, line):
    line += f" --device {DEVICE} --iterations 4"
    run(f"{line} -o whole.h5", stdin=messy)
    pause(f"{line} -o m.h5 --resume", stdin=messy)
    saved = os.stat("m.h5.rows.h5")
    assert "m.h5.rows.h5, and not standard input" in pause(f"{line} -o m.h5 --resume").stderr
    assert os.stat("m.h5.rows.h5").st_mtime_ns == saved.st_mtime_ns
    for _ in range(2):
        run(f"{line} -o m.h5 --resume")
        assert_same_model("m.h5", "whole.h5")
    assert sorted(os.listdir()) == ["m.h5", "messy.csv", "plant.csv", "whole.h5"]


def test_saved_rows_serve_several_ranks_but_other_rows_are_refused(plant):
    line, text = f"train - --device {DEVICE} --iterations 4", Path("plant.csv").read_text()
    run(f"{line} -o whole.h5", stdin=text)
    pause(f"{line} -o m.h5", stdin=text)
    refused(f"{line} -o m.h5 --resume", "rows there", stdin=text + "1,2,3,4\n")
    run(f"{line} -o m.h5 --resume", ranks=3)
    close(weights("m.h5"), weights("whole.h5"))


@pytest.mark.parametrize("source", ["-", "/proc/self/fd/0"])
def test_other_rows_from_a_slow_pipe_are_refused(plant, source):
    line, text = f"train {source} --iterations 1 -o m.h5 --resume", Path("plant.csv").read_text()
    run(line, stdin=text)
    assert "not read again" in run(line).stderr
    slowly = ["sh", "-c", '(sleep 0.25; cat) | "$@"', "sh"]
    refused(line, "rows there", stdin=text + "1,2,3,4\n", wrapper=slowly)


def test_a_run_that_replaces_another_saves_its_own_rows(plant):
    line, text = f"train - --device {DEVICE} --iterations 2", Path("plant.csv").read_text()
    run(f"{line} -o whole.h5", stdin=text)
    line += " -o m.h5 --resume --overwrite"
    pause(line, stdin=text + "1,2,3,4\n")
    pause(line, stdin=text)
    run(line)
    assert_same_model("m.h5", "whole.h5")


def test_a_refused_run_leaves_no_rows(plant):
    line = "train - --hidden 900,900 --solver normal -o m.h5"
    refused(line, "memory", stdin=Path("plant.csv").read_text())
    assert os.listdir() == ["plant.csv"]


def test_large_text_is_parsed_again_only_if_it_has_changed():
    cells = regression(25_000).round(3)
    write_csv("large.csv", cells)
    line = f"train large.csv --device {DEVICE} --hidden 2 --iterations 2 --checkpoint-every 0.02"
    run(f"{line} -o whole.h5")
    pause(f"{line} -o m.h5")
    line += " -o m.h5 --resume"
    assert "rows that were saved" in pause(line).stderr
    before = os.stat("large.csv")
    os.utime("large.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "rows that were saved" not in pause(line).stderr
    write_csv("large.csv", np.r_[cells[:-1], [[1, 2, 3, 4]]])
    refused(line, "the data has changed")
    Path("large.csv").unlink()
    run(line)
    assert_same_model("m.h5", "whole.h5")


def test_a_search_of_standard_input_resumes_on_several_ranks(messy):
    line = "- --target y --weights w --group g --hidden 2:3 --folds 2 --iterations 3 --threads 1"
    search(f"{line} -o whole", stdin=messy)
    pause(f"search --device {DEVICE} {line} -o study", stdin=messy)
    search(f"{line} -o study --resume", ranks=2)
    assert_same_study("study", "whole")
    before = contents("study")
    assert search(f"{line} -o study --resume")["model"]["iterations"] == 3
    assert contents("study") == before
