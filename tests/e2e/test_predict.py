"""predict and eval on ranks and threads, derivatives, and the same from the C library."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from launching import LOCAL_MPI, background, process_of
from support import (
    BUILD,
    DEVICE,
    ROOT,
    SANITIZED,
    SLOW,
    close,
    command,
    environment,
    forward,
    messages,
    peak_bytes,
    predict,
    refused,
    regression,
    result,
    run,
    slow,
    stored,
    train,
    write_csv,
    write_h5,
    write_regression,
)

HEADER = ["a", "colour", "b", "y", "z", "side", "kind"]
FIT = f"--hidden 5,4 --iterations 4 --device {DEVICE}"
SEARCH = "--hidden 2:4 --folds 2 --iterations 4 --ensemble 3"
# How each model is made, and what predict is then asked for.
KINDS = {
    "targets": (f"train {FIT} --target y,z --ignore side,kind --activation relu,tanh", ""),
    "two": (f"train {FIT} --target side --ignore y,z,kind --activation logistic", ""),
    "three": (f"train {FIT} --ignore y,z,side --activation bipolar --slope 2", ""),
    "layer": (f"train {FIT} --target y --ignore z,side,kind --lags 1 --amplitude 2", "--layer 2"),
    "ensemble": (f"search {SEARCH} --target y --ignore colour,z,side,kind", ""),
    "voters": (f"search {SEARCH} --target side --ignore y,z,kind", ""),
    "series": (f"train {FIT} --target y --ignore z,side,kind --lags 1,3 --input-lags 0,2", ""),
    "states": (f"train {FIT} --target side --ignore y,z,kind --lags 2 --input-lags 0", ""),
    "map": ("som --map 4x3 --iterations 2 --target kind --ignore y,z,side", ""),
}
NETWORKS = [kind for kind in KINDS if kind != "map"]


def make_table(rows, seed):
    """Columns by name. Some of a and colour are missing."""
    a, b, c, y = regression(rows, seed).T
    random = np.random.default_rng(seed)
    colour = random.choice(["red", "green", "blue", ""], rows)
    side = np.where(y > 10, "high", "low")
    kind = np.array(["ant", "bee", "cat"])[(a > -0.3).astype(int) + (b > 530)]
    columns = [np.where(np.arange(rows) % 11 == 7, np.nan, a), colour, b, y, 1e-3 * c, side, kind]
    return dict(zip(HEADER, columns, strict=True))


def save(path, table):
    write_csv(path, zip(*table.values(), strict=True), ",".join(table))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save(folder / "data.csv", make_table(150, 0))
    paths = {}
    for kind, (line, options) in KINDS.items():
        run(f"{line} {folder}/data.csv -o {folder}/{kind}")
        paths[kind] = f"{folder}/{kind}{'/ensemble.h5' if 'search' in line else ''} {options}"
    return paths


def compiled(source, folder, compiler=("cc",)):
    program = folder / Path(source).stem
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{ROOT}/src"]
    flags += ["-fsanitize=address,undefined"] * SANITIZED
    library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lmarq"]
    subprocess.run([*compiler, *flags, source, *library, "-o", program], check=True)
    return program


def launch(*words, stdin=""):
    return subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def rows_program(tmp_path_factory):
    source = ROOT / "tests/e2e/programs/rows.c"
    return compiled(source, tmp_path_factory.mktemp("rows"), ("c++", "-x", "c++", "-std=c++11"))


def numbers(cells):
    return np.where(cells == "", "nan", cells).astype(float)


def gappy_table():
    """Four blocks. Missing targets end the first, and stretch over the whole of the third."""
    table = make_table(3400, 1)
    for gap in (slice(1020, 1023), slice(2040, 3080)):
        table["y"][gap], table["side"][gap] = np.nan, ""
    return table


@pytest.mark.parametrize(
    "line",
    [
        "predict {three} --jacobian --keep colour,z",
        "predict {ensemble}",
        "predict {series} --jacobian",
        "predict {map}",
        "eval {targets} --json --weights z",
        "eval {series} --json --closed-loop",
        "eval {map} --json --target kind",
        *["predict {states} --closed-loop", "predict {layer}"] * SLOW,
        *["eval {voters} --json", "eval {series} --json"] * SLOW,
    ],
)
def test_ranks_and_threads_give_the_same_bytes(models, line):
    save("new.csv", gappy_table())
    line = f"{line.format(**models)} new.csv --device {DEVICE}"
    alone, shared = run(f"{line} --threads 3"), run(f"{line} --threads 1", ranks=3)
    assert alone.stdout.count("\n") == (3401 if line.startswith("predict") else 1)
    assert (shared.stdout, shared.stderr) == (alone.stdout, alone.stderr)


def test_blocks_join_up_in_files_and_sums():
    table = regression(5000)
    write_regression("all.h5", table)
    train("all.h5 --hidden 4 --iterations 2 -o m.h5")
    expected = forward("m.h5", table[:, :3])
    assert result("predict m.h5 all.h5 -o out.h5", ranks=2)["rows"] == 5000
    close(stored("out.h5", "inputs"), expected, 1e-14)
    scores, errors = result("eval m.h5 all.h5"), np.mean((expected[:, 0] - table[:, 3]) ** 2)
    close([scores["rmse"], scores["r2"]], [errors**0.5, 1 - errors / table[:, 3].var()], 1e-12)


def test_ranks_report_the_first_bad_row_and_keep_the_old_file(models):
    table = make_table(3400, 1)
    table["colour"][[2500, 1500, 3300]] = ["puce", "mauve", "teal"]
    save("new.csv", table)
    Path("out.csv").write_text("old")
    refused(f"predict {models['two']} new.csv -o out.csv", "line 1502", "'mauve'", ranks=3)
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["new.csv", "out.csv"]


def test_a_full_disk_ends_all_ranks(models):
    save("new.csv", make_table(3400, 1))
    refused(f"predict {models['two']} new.csv -o /dev/full", "No space", status=1, ranks=2)


@slow
def test_a_frozen_rank_ends_the_job_but_slow_output_does_not(models):
    save("new.csv", make_table(20_000, 1))
    os.mkfifo("pipe")
    words = command(f"predict {models['two']} new.csv --device cpu -o pipe", 2)
    with background(words, {**environment(2), **LOCAL_MPI, "MARQ_MPI_TIMEOUT": "1"}, 2) as finish:
        with open("pipe") as pipe:
            time.sleep(7)
            assert not messages(Path("log").read_text())
            os.kill(process_of(1), signal.SIGSTOP)
            pipe.read()
        status, log = finish()
    [message] = messages(log)
    assert status == 1 and "rank 0 waited" in message


def test_rank_0_takes_a_pipe_alone(models):
    save("new.csv", make_table(20, 1))
    for line in [f"predict {models['two']}", f"eval {models['two']} --json"][: 1 + SLOW]:
        piped = run(f"{line} -", stdin=Path("new.csv").read_text(), ranks=2)
        assert piped.stdout == run(f"{line} new.csv").stdout


@pytest.mark.skipif(SANITIZED, reason="the sanitizer keeps what is freed")
def test_memory_does_not_grow_with_the_rows():
    table = regression(4_500_000).astype(np.float32)
    write_h5("few.h5", inputs=table[:100, :3], targets=table[:100, 3])
    write_regression("many.h5", table)
    train("few.h5 --hidden 2 --iterations 1 -o m.h5")
    # The rows are 144 MB as doubles, and their predictions 80 MB as text.
    for line in ["predict m.h5 many.h5 -o /dev/null", "eval m.h5 many.h5"]:
        assert peak_bytes(f"{line} --threads 2") < 60e6


@pytest.mark.parametrize("kind", NETWORKS)
def test_derivatives_match_finite_differences(models, kind):
    """One moment of many is moved, so a row that lies L later shows the derivative at lag L."""
    table, every = make_table(48, 2), 6
    table["a"][0] = table["a"][4] = 0.5
    save("new.csv", table)
    header, cells = predict(f"{models[kind]} new.csv --jacobian")
    names, plain = predict(f"{models[kind]} new.csv")
    count = len(header) - len(names)
    assert header[count:] == names and (cells[:, count:] == plain).all()
    slopes = [re.fullmatch(r"d\((.*)\)/d\((\w+)(?:\[t-(\d)\])?\)", n) for n in header[:count]]
    values = [name for name in names if not name.startswith("sd_") and name not in HEADER[5:]]
    assert [slope[1] for slope in slopes] == np.repeat(values, count // len(values)).tolist()
    moments = np.array([n for n in range(every, 44, every) if not np.isnan(table["a"][n])])
    for name in {slope[2] for slope in slopes}:
        step, sides = 1e-6 * np.nanstd(table[name]), []
        for sign in (1, -1):
            save(
                "moved.csv",
                {**table, name: table[name] + sign * step * np.isin(range(48), moments)},
            )
            sides.append(predict(f"{models[kind]} moved.csv")[1])
        for column, slope in enumerate(slopes):
            if slope[2] == name:
                at = moments + int(slope[3] or 0), names.index(slope[1])
                change = (numbers(sides[0][at]) - numbers(sides[1][at])) / (2 * step)
                close(numbers(cells[at[0], column]), change, 1e-6)


def test_derivative_columns_and_their_limits(models):
    table = make_table(9, 2)
    save("new.csv", table)
    header, cells = predict(f"{models['series']} new.csv --jacobian --keep b")
    inputs = ["a", "b", "a[t-2]", "b[t-2]", "y[t-1]", "y[t-3]"]
    assert header == ["b", *(f"d(y)/d({name})" for name in inputs), "y"]
    assert (cells[:3, 1:] == "").all() and (cells[3:] != "").all()
    table["a"][7] = stored(models["series"].strip(), "input/fill")[0]
    save("filled.csv", table)
    assert (predict(f"{models['series']} filled.csv --jacobian --keep b")[1][7] == cells[7]).all()
    refused(f"predict {models['map']} new.csv --jacobian", "a map has no derivatives")
    train("new.csv --ignore a,b,y,z,side --iterations 0 -o words.h5")
    refused("predict words.h5 new.csv --jacobian", "needs a numeric input")


def as_numbers(described, cells):
    """A column by the signature: NaN if it is missing, and else the number or the index."""
    _, *categories = described.split("|")
    if not categories:
        return numbers(cells.astype(str))
    return np.array([categories.index(cell) if cell else np.nan for cell in cells])


@pytest.mark.parametrize("kind", KINDS)
def test_a_predictor_gives_what_the_command_does(models, rows_program, kind):
    table, path = make_table(30, 3), models[kind].split()[0]
    save("new.csv", table)
    call = (rows_program, path, "2" if kind == "layer" else "0")
    inputs, outputs, values = (re.split("[, ]", line) for line in launch(*call).stdout.splitlines())
    names = [described.split("|")[0] for described in inputs]
    raw = []
    for name, described in zip(names, inputs, strict=True):
        column, lag = re.fullmatch(r"(\w+)(?:\[t-(\d)\])?", name).groups("0")
        raw.append(np.roll(as_numbers(described, table[column]), int(lag))[3:])
    done = launch(*call, stdin=" ".join(map(str, np.transpose(raw).ravel())))
    assert done.returncode == 0, done.stderr
    lines = [np.array(line.split(), float) for line in done.stdout.splitlines()[3:]]

    header, cells = predict(f"{models[kind]} new.csv {'--jacobian' * (kind != 'map')}")
    columns = dict(zip(header, cells[3:].T, strict=True))
    headings = [described.split("|")[0] for described in outputs]
    assert header[-len(outputs) :] == headings
    for k, described in enumerate(outputs):
        expected = as_numbers(described, columns[headings[k]])
        close(np.array(lines[0::3])[:, k], expected, 1e-12)
        close(np.array(lines[1::3])[:, k], expected, 1e-12)
    first, count = map(int, values)
    assert (count == 0) == (kind == "map")
    jacobians = np.reshape(lines[2::3], (27, count, len(inputs)))
    for k, i in np.ndindex(count, len(inputs)):
        name = f"d({headings[first + k]})/d({names[i]})"
        close(jacobians[:, k, i], [0] * 27 if "|" in inputs[i] else numbers(columns[name]), 1e-11)


@pytest.mark.parametrize(
    ("row", "words"),
    [(f"0 {index} 500", "input 1 ('colour'): a category") for index in (-1, 4, 0.5, "inf")]
    + [("0 1 -inf", "input 2 ('b'): the value is infinite")],
)
def test_a_predictor_refuses_what_is_no_input(models, rows_program, row, words):
    done = launch(rows_program, models["two"].strip(), "0", stdin=row)
    assert done.returncode == 1 and words in done.stderr


def test_the_library_keeps_quiet(tmp_path, monkeypatch):
    """HDF5 1.10 itself leaks on a damaged file, which the sanitizer would print."""
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    done = launch(compiled(ROOT / "tests/e2e/programs/quiet.c", tmp_path))
    assert (done.stdout, done.stderr, done.returncode) == ("done, and no handler changed\n", "", 0)
    imports = set(re.findall(r"U (\w+)", launch("nm", "-D", BUILD / "libmarq.so").stdout))
    loud = "stderr printf __printf_chk puts putchar perror exit _exit abort __assert_fail"
    assert "malloc" in imports
    assert not imports & {*loud.split(), "signal", "sigaction", "raise"}


def test_the_programs_in_the_manual_run(tmp_path):
    blocks = re.findall(r"```c\n(#include.*?)```", (ROOT / "docs/library.md").read_text(), re.S)
    assert len(blocks) == 2 and blocks[0].count("\n") < 25
    run("example friedman --rows 100 -o plant.csv")
    printed = []
    for number, block in enumerate(blocks):
        Path(f"example{number}.c").write_text(block)
        done = launch(compiled(f"example{number}.c", tmp_path, ("cc", "-std=c99")))
        assert (done.returncode, done.stderr) == (0, "")
        printed.append([float(word) for word in re.findall(r"\S+$", done.stdout, re.M)])
    assert 0 < printed[0][0] < 10
    names = Path("plant.csv").read_text().splitlines()[0].rpartition(",")[0]
    write_csv("row.csv", [[0.5] * len(names.split(","))], names)
    close(printed[1], np.roll(numbers(predict("plant.h5 row.csv --jacobian")[1][0]), 1), 1e-5)
