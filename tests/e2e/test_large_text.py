"""Text that is too large to be kept: ranks share its first pass, and its rows are parsed again."""

import gzip
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import DEVICE, SANITIZED, SLOW, close, fitted, peak_bytes, refused, run, stored

ROWS = 12_000
FIT = "--hidden 2 --iterations 2 --validation 0"


def write_table(changes=None):
    """6 MB, sorted by class. Returns the numbers and the classes."""
    numbers = np.random.default_rng(0).normal(size=(ROWS, 2))
    classes = np.repeat(["west", "east", "north"], ROWS // 3)
    lines = [
        f"{a},{name},{'ab'[n % 2]:450},{b}\r\n"
        for n, ((a, b), name) in enumerate(zip(numbers, classes, strict=True))
    ]
    for row, line in (changes or {}).items():
        lines[row] = line
    Path("t.csv").write_bytes(("a,class,kind,b\r\n" + "".join(lines)).encode())
    return numbers, classes


@pytest.mark.parametrize("rare", ["east", "south"])
def test_convert_is_right_whether_or_not_its_sample_is(rare):
    numbers, classes = write_table({4000: f"1,{rare},,2\r\n"})
    numbers[4000], classes[4000] = (1, 2), rare
    done = run("convert t.csv --target class -o t.h5")
    assert done.stderr == ""
    close(stored("t.h5", "inputs")[:, [0, 2]], numbers, 0)
    assert list(np.flatnonzero(np.isnan(stored("t.h5", "inputs")[:, 1]))) == [4000]
    with h5py.File("t.h5") as file:
        names = file["targets"].attrs["categories_0"].astype(str)
    assert list(names) == sorted(set(classes))
    assert list(names[stored("t.h5", "targets")[:, 0].astype(int)]) == list(classes)
    assert sorted(os.listdir()) == ["t.csv", "t.h5"]


def test_a_late_fault_leaves_the_old_output():
    Path("t.h5").write_text("old")
    write_table({9000: "oops,east,a,2\r\n"})
    refused("convert t.csv -o t.h5", "line 9002", "'oops'")
    assert Path("t.h5").read_text() == "old"
    assert sorted(os.listdir()) == ["t.csv", "t.h5"]


def test_numbers_are_not_taken_for_the_categories_of_a_sample():
    cells = [""] * 9000 + ["2e9"] + [""] * 1000 + ["word"] * 2000
    Path("t.csv").write_text("a,b,y\n" + "".join(f"1,{cell:500},2\n" for cell in cells))
    refused("convert t.csv -o t.h5", "line 10003", "'word'")


def test_a_quoted_cell_may_fill_many_pieces():
    start = 'a,remark,y\n1,"' + "3,4,5\r\n" * 150_000
    Path("t.csv").write_text(start)
    refused("inspect t.csv", "line 2:", "quote")
    Path("t.csv").write_text(start + '",2\n' + "6,x,7\n" * 9 + "oops,x,9\n" + "6,x,7\n" * 20)
    refused("convert t.csv -o t.h5", "line 150012", "'oops'")


def test_a_late_point_between_semicolons_is_doubted():
    text = "a;y\n" + "1;2\n" * 70_000 + "1.234;5\n"
    refused("inspect -", "line 70002", "'1.234'", "--decimal", stdin=text)
    run("convert - -o t.h5", stdin=text + "1;2\n" * 70_000 + "1;0.5\n")
    assert stored("t.h5", "inputs").max() == 1.234


def test_ranks_read_what_one_does():
    write_table({5000: "# remark\r\n", 11_000: "1,south,,2\r\n"})
    notes = run("convert t.csv -o t.h5").stderr
    assert "1 comment at line 5002" in notes
    close(fitted(f"t.csv {FIT}", ranks=3), fitted(f"t.h5 {FIT}", ranks=3), 0)
    assert notes.strip() in run(f"train t.csv {FIT} --device {DEVICE}", ranks=2).stderr
    write_table({9000: "1,east\r\n"})
    refused(f"train t.csv {FIT}", "line 9002", "2 cells", ranks=3)


@pytest.mark.skipif(SANITIZED or DEVICE == "gpu", reason="these take memory of their own")
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_memory_stays_bounded(name):
    if name.endswith("gz") and not SLOW:
        pytest.skip("slow")
    memory = 8_000_000
    numbers = np.random.default_rng(0).random((1000, 20))
    block = "".join(",".join(f"{x:.5f}" for x in row) + "\n" for row in numbers).encode()
    Path(name).write_bytes(
        (gzip.compress(block) if name.endswith("gz") else block) * (10 * memory // len(block))
    )
    lines = (
        f"train {name} --hidden none --method rprop --iterations 1 -o m.h5",
        f"som {name} --map 2x2 --iterations 1",
        f"predict m.h5 {name} --keep 1 -o /dev/null",
        f"eval m.h5 {name}",
    )
    options = f"--device cpu --threads 2 --memory {memory} --scratch ."
    peaks = [peak_bytes(f"{line} {options}") for line in lines]
    os.remove(name)
    assert max(peaks) < memory + 60e6, peaks
