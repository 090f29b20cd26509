"""The start-up table, the summary of time, and the script that measures scaling."""

import json
import math
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from launching import mock_gpus
from support import DEVICE, MARQ, ROOT, SHORT, environment, result, run, strict_json, train

SCALING = ROOT / "jobs/scaling.py"
TRAINING = ("compute", "solving", "communication")


def table_of(done):
    lines = done.stderr.splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith("rank  "))
    return lines[start - 1], [line.split() for line in lines[start + 1 :] if line[:1].isdigit()]


def test_a_tiny_run_has_no_table_and_one_line_of_times(plant):
    done = run(f"train plant.csv {SHORT} --device cpu")
    assert "host" not in done.stderr
    [line] = [line for line in done.stdout.splitlines() if line.startswith("time ")]
    assert "input" in line and "solving" in line and "communication" not in line


@pytest.mark.parametrize("line", [f"train {SHORT}", "som --map 4x4 --iterations 3"])
def test_ranks_are_listed_with_their_times(plant, line):
    done = run(f"{line} plant.csv --device {DEVICE} --json -o model.h5", ranks=3)
    report = strict_json(done.stdout)
    totals, rows = table_of(done)
    assert totals.startswith("3 ranks on 1 host")
    assert [row[:2] for row in rows] == [[str(rank), socket.gethostname()] for rank in range(3)]
    ranks, time = report["layout"]["ranks"], report["time"]
    assert all(rank["rows"] == 40 and 4 <= rank["row_bytes"] / (40 * 8) <= 5 for rank in ranks)
    assert all(rank["held"] == "resident" and rank["planned_bytes"] > 0 for rank in ranks)
    assert all(time[part] > 0 for part in ("input", "other", *TRAINING))
    assert time["compute"] == pytest.approx(sum(rank["compute"] for rank in ranks) / 3)
    assert "layout" not in result("inspect model.h5")["result"]


def test_one_ranks_times_add_up_to_its_clocks(plant):
    report = train("plant.csv --hidden 30 --iterations 300 --validation 0")
    time = report["time"]
    training = sum(time[part] for part in TRAINING)
    assert report["train_seconds"] <= training
    assert training + time["input"] + time["other"] <= report["seconds"]


def test_many_ranks_share_a_line(plant):
    totals, [row] = table_of(run(f"train plant.csv {SHORT} --device cpu", ranks=9))
    assert totals == "9 ranks on 1 host; sums go through MPI"
    assert row[0] == "0-8" and "13-14" in row


def test_ranks_that_differ_get_lines_of_their_own(plant):
    odd_ones = 'exec "$@" --threads $((1 + ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} % 2))'
    done = run(f"train plant.csv {SHORT} --device cpu", 9, wrapper=["sh", "-c", odd_ones, "sh"])
    assert [row[:3] for row in table_of(done)[1]] == [["5", "from", "0"], ["4", "from", "1"]]


def test_rows_beyond_memory_are_marked():
    run("example friedman --rows 300000 -o data.h5")
    line = "train data.h5 --device cpu --hidden 2 --iterations 1 --memory 8M --json"
    done = run(line)
    assert strict_json(done.stdout)["layout"]["ranks"][0]["held"] == "paged"
    assert "paged" in table_of(done)[1][0]


def test_gpus_are_named_and_their_rounds_timed(plant):
    done = run(f"train plant.csv {SHORT} --device gpu --reduce mpi --json", 2, env=mock_gpus())
    report = strict_json(done.stdout)
    totals, rows = table_of(done)
    assert totals == "2 ranks on 1 host and 2 GPUs; sums go through MPI"
    assert "GPU-01000000" in rows[0] and "GPU-02000000" in rows[1]
    assert all(report["time"][part] > 0 for part in TRAINING) and not report["time"]["in_compute"]


@pytest.mark.gpu
def test_a_gpu_says_what_it_cannot_tell_apart(plant):
    replayed = result(f"train plant.csv {SHORT} --device gpu --solver normal")["time"]
    assert replayed["in_compute"] == ["solving"] and replayed["solving"] == 0
    timed = result(f"train plant.csv {SHORT} --device gpu --solver iterative")["time"]
    assert timed["in_compute"] == [] and timed["solving"] > 0


def test_a_search_shows_one_table_and_lumps_its_solving(plant):
    line = f"search plant.csv --hidden 2:3 --iterations 3 --device {DEVICE} -o study --json"
    done = run(line, ranks=2)
    report = strict_json(done.stdout)
    assert done.stderr.count("working memory") == 1
    assert [rank["rows"] for rank in report["layout"]["ranks"]] == [120, 120]
    assert report["time"]["in_compute"] == ["solving"] and report["time"]["communication"] > 0


def scaling(line):
    env = {**environment(2), "MARQ": MARQ}
    done = subprocess.run(
        [sys.executable, SCALING, *line.split()], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_scaling_is_measured_and_reported():
    scaling("measure --ranks 2 --scale 0.02 --workloads lm-normal -o runs.json")
    assert [path.name for path in Path().iterdir()] == ["runs.json"]
    runs = json.loads(Path("runs.json").read_text())
    assert sorted((r["ranks"], r["rows"]) for r in runs) == [
        (1, 400),
        (1, 4000),
        (2, 800),
        (2, 4000),
    ]
    assert "| lm-normal | 4,000 |" in scaling("report runs.json")
    assert "PROJECTION" in scaling("project runs.json")


def made_up_run(series, ranks, rows):
    """Rprop at 1 us a row and 0.1 ms an update, on links of 5 us and 1 GB/s."""
    vector = 8 * (11 * 32 + 33 * 32 + 33)
    sent = 2 * vector + 2 * 16 + 6500 + vector
    time = {
        "compute": 1e-6 * rows / ranks,
        "solving": 1e-4,
        "communication": 5 * 5e-6 * math.log2(ranks) + 1e-9 * sent * (1 - 1 / ranks),
    }
    counts = {"iterations": 1, "trials": 1, "inner_iterations": 0}
    case = {"workload": "rprop", "series": series, "ranks": ranks, "rows": rows}
    return {**case, **counts, "time": time, "train_seconds": sum(time.values())}


def test_the_model_recovers_a_made_up_machine():
    runs = [made_up_run("strong", n, 20000) for n in (1, 2, 4, 8, 16)]
    runs += [made_up_run("weak", n, 2000 * n) for n in (1, 2, 4, 8, 16)]
    Path("runs.json").write_text(json.dumps(runs))
    script = runpy.run_path(str(SCALING))
    points = script["read_points"](Path("runs.json"))
    model = script["fit_model"](points)
    assert [model.seconds(p) for p in points] == pytest.approx([p.total for p in points], rel=0.01)
