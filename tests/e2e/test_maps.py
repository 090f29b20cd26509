"""marq som, and maps in predict, eval, inspect, export and search."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from maps import Map, codes, som
from studies import table
from support import (
    DEVICE,
    ROOT,
    close,
    clusters,
    command,
    different,
    environment,
    peak_bytes,
    predict,
    predicted,
    refused,
    result,
    run,
    stored,
    write_csv,
    write_h5,
)

GRIDS = [
    f"--grid {grid} --topology {topology}"
    for grid in ("rectangular", "hexagonal")
    for topology in ("flat", "toroidal")
]


def cloud(rows, gaps=0.0, seed=0):
    random = np.random.default_rng(seed)
    table = random.normal(size=(rows, 4)) @ random.normal(size=(4, 4)) * [1, 50, 0.01, 2] + 7
    table[:, 1:][random.random((rows, 3)) < gaps] = np.nan
    return table


@pytest.fixture
def cells(in_empty_folder):
    table = cloud(150, gaps=0.1)
    write_h5("cells.h5", inputs=table)
    return table


@pytest.fixture
def blobs(in_empty_folder):
    points, labels = clusters(90, 3)
    write_csv("blobs.csv", [[*p, "abc"[k]] for p, k in zip(points, labels)], "u,v,kind")
    return points, labels


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("mode", ["batch", "online"])
def test_training_follows_the_definition(cells, grid, mode):
    bubble, linear = ("hex" in grid) ^ (mode == "batch"), "flat" in grid
    line = f"cells.h5 --map 7x4 {grid} --mode {mode} --map-start rows --radius 2.6"
    line += " --final-radius 0.9" + " --neighborhood bubble" * bubble
    line += " --schedule linear" * linear
    som(f"{line} --iterations 0 -o start.h5")
    expected, decay = Map("start.h5"), np.linspace if linear else np.geomspace
    if mode == "batch":
        expected.train_batch(cells, decay(2.6, 0.9, 2), bubble)
    else:
        line += " --shuffle no --rate 0.4 --final-rate 0.05"
        rows = np.tile(cells, (2, 1))
        expected.train_online(rows, decay(2.6, 0.9, 300), decay(0.4, 0.05, 300), bubble)
    origin = np.nanmean(cells, 0)
    found = codes(f"{line} --iterations 2")
    close((found - origin) / expected.spread, (expected.codes - origin) / expected.spread, 1e-5)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("size", ["7x4", "2x6"])
def test_figures_equal_brute_force(cells, grid, size):
    trained = som(f"cells.h5 --map {size} {grid} --radius 1 --map-start rows -o m.h5")
    model = Map("m.h5")
    distances, touching = model.distances(cells), model.touching()
    for figures in trained, result(f"eval m.h5 cells.h5 --device {DEVICE}"):
        close([figures["quantization_error"], figures["topographic_error"]], model.errors(cells))
    header, rows = predict(f"m.h5 cells.h5 --device {DEVICE}")
    x, y, nodes, distance = rows.astype(float).T
    assert header == ["node_x", "node_y", "node", "distance"]
    assert (nodes == distances.argmin(1)).all() and (nodes == y * model.width + x).all()
    close(distance, distances.min(1))
    assert model.parts["hits"].shape == (model.height, model.width)
    close(model.parts["hits"].ravel(), np.bincount(nodes.astype(int), minlength=len(touching)))
    heights = (model.distances(model.codes) * touching).sum(1) / touching.sum(1)
    close(model.parts["u_matrix"].ravel(), heights)


@pytest.mark.parametrize(("offset", "size"), [(1e9, 1), (0, 1e-30), (-3e40, 1e35)])
def test_data_far_from_the_origin_or_from_unit_size(offset, size):
    table = np.random.default_rng(1).random((300, 6))
    write_h5("near.h5", inputs=table)
    write_h5("far.h5", inputs=table * size + offset)
    near = som("near.h5 --map 9x7 --scale none --iterations 3")
    far = som("far.h5 --map 9x7 --scale none --iterations 3 -o m.h5")
    close(far["quantization_error"] / size, near["quantization_error"], 1e-3)
    distances = Map("m.h5").distances(table * size + offset)
    assert (predicted(f"m.h5 far.h5 --device {DEVICE}")[:, 2] == distances.argmin(1)).all()


def test_starts():
    table = cloud(200)
    write_h5("d.h5", inputs=table)
    scaled = (table - table.mean(0)) / table.std(0)
    _, sizes, axes = np.linalg.svd(scaled / np.sqrt(200), full_matrices=False)
    plane = (codes("d.h5 --map 3x5 --iterations 0") - table.mean(0)) / table.std(0)
    along = abs(plane @ axes.T).reshape(5, 3, 4)
    close(along[:, 0, 0], abs(np.linspace(-1, 1, 5)) * sizes[0], 1e-5)
    close(along[0, :, 1], abs(np.linspace(-1, 1, 3)) * sizes[1], 1e-5)
    assert along[..., 2:].max() < 1e-5
    drawn = codes("d.h5 --map 3x5 --iterations 0 --map-start rows")
    gaps = abs((drawn[:, None] - table) / table.std(0)).max(2)
    assert gaps.min(1).max() < 1e-6 and len(set(gaps.argmin(1))) == 15
    different(drawn, codes("d.h5 --map 3x5 --iterations 0 --map-start rows --seed 1"))


def test_a_shuffled_epoch_takes_every_row_once():
    """At a constant rate, a code that every row moves is nearly a sum of them."""
    rows, rate = 66000, 1e-6
    table = np.zeros((rows, 3))
    table[[5, 65535, rows - 1], [0, 1, 2]] = 1
    write_h5("d.h5", inputs=np.c_[table, np.arange(rows) % 2 / 1e3])
    line = "d.h5 --map 2x1 --mode online --scale none --map-start rows --neighborhood bubble"
    found = codes(f"{line} --iterations 1 --rate {rate} --final-rate {rate}")[0, :3] / rate
    assert (found > 0.9).all() and (found < 1.1).all()


@pytest.mark.parametrize("mode", ["batch", "online"])
def test_ranks_and_threads_give_one_map(cells, mode):
    line = f"cells.h5 --map 6x4 --grid hexagonal --mode {mode} --iterations 4 --test 0.2"
    alone = som(f"{line} --threads 1 -o alone.h5")
    done = run(f"som --device {DEVICE} {line} -o shared.h5", ranks=3)
    assert ("rank 0 makes them all" in done.stderr) == (mode == "online")
    for name, part in Map("alone.h5").parts.items():
        close(Map("shared.h5").parts[name], part, 1e-12)
    assert alone["test"]["rows"] == 30 and Map("alone.h5").parts["hits"].sum() == 120


def test_more_ranks_than_rows():
    write_csv("d.csv", [[1, 2], [3, 7]])
    close(codes("d.csv --map 3x2", ranks=3), codes("d.csv --map 3x2"), 1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["batch", "online"])
def test_gpus_give_the_map_of_the_cpu(cells, mode):
    line = f"som cells.h5 --map 12x9 --mode {mode}"
    run(f"{line} --device cpu -o cpu.h5")
    run(f"{line} --device gpu -o gpu.h5")
    close(Map("gpu.h5").codes, Map("cpu.h5").codes, 1e-12)
    if mode == "batch":
        # NCCL accepts ranks that share a GPU if they seem to be on different hosts.
        hosts = ("sh", "-c", 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK exec "$@"', "sh")
        env = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
        line += " --device gpu --reduce nccl -o nccl.h5"
        assert result(line, ranks=3, wrapper=hosts, env=env)["transport"] == "nccl"
        close(Map("nccl.h5").codes, Map("cpu.h5").codes, 1e-12)


def test_rows_beyond_the_memory_come_in_chunks():
    write_h5("d.h5", inputs=np.random.default_rng(0).random((150000, 2)))
    line = "d.h5 --map 3x2 --iterations 2"
    whole, parts = som(f"{line} -o whole.h5"), som(f"{line} --memory 3M -o parts.h5")
    assert parts["planned_bytes"] <= 3 << 20 < whole["planned_bytes"]
    assert (Map("whole.h5").codes == Map("parts.h5").codes).all()


def test_memory_does_not_grow_with_rows_times_nodes():
    plans = []
    for rows, side in (100, 10), (2000, 10), (100, 60), (2000, 60):
        write_h5("d.h5", inputs=cloud(rows))
        plans.append(som(f"d.h5 --map {side}x{side} --iterations 1")["planned_bytes"])
    assert plans[3] - plans[2] == plans[1] - plans[0] < 1900 * 100


def test_the_errors_are_computed_without_a_table_of_distances():
    """In float32, that table would take 200 MB."""
    lines = ["som d.h5 --map 50x50 --iterations 1 -o map.h5", "eval map.h5 d.h5"]
    peaks = []
    for rows in 100, 20000:
        write_h5("d.h5", inputs=cloud(rows))
        peaks.append([peak_bytes(f"{line} --device cpu --threads 2") for line in lines])
    assert np.diff(peaks, axis=0).max() < 20e6


def test_weights_count_as_repeats():
    table, counts = cloud(60), np.arange(60) % 3
    write_csv("weighted.csv", np.c_[table, counts], "a,b,c,d,w")
    write_csv("repeated.csv", table.repeat(counts, 0), "a,b,c,d")
    weighted = som("weighted.csv --weights w --map 4x3 -o w.h5")
    repeated = som("repeated.csv --map 4x3 -o r.h5")
    close(Map("w.h5").codes, Map("r.h5").codes, 1e-6)
    close(Map("w.h5").parts["hits"], Map("r.h5").parts["hits"])
    close(weighted["quantization_error"], repeated["quantization_error"], 1e-6)
    scores = result("eval w.h5 weighted.csv --weights w")
    close(scores["quantization_error"], weighted["quantization_error"])
    refused("som weighted.csv --weights w --mode online", "weights", "batch")


def test_labels(blobs):
    points, labels = blobs
    trained = som("blobs.csv --target kind --map 7x6 -o m.h5")
    model = Map("m.h5")
    winners = model.distances(points).argmin(1)
    votes = np.zeros((42, 3))
    np.add.at(votes, (winners, labels), 1)
    expected = np.where(votes.any(1), votes.argmax(1), -1)
    assert trained["inputs"] == 2 and -1 in expected
    assert (model.parts["labels"].ravel() == expected).all()
    header, rows = predict("m.h5 blobs.csv --keep u")
    assert header[:2] == ["u", "kind"] and list(rows[:, 1]) == ["abc"[k] for k in expected[winners]]
    accuracy = (expected[winners] == labels).mean()
    assert trained["train"]["accuracy"] == accuracy
    assert result("eval m.h5 blobs.csv --target kind")["accuracy"] == accuracy
    write_csv("new.csv", model.codes[expected < 0][:, ::-1], "v,u")
    assert "accuracy" not in result("eval m.h5 new.csv")
    assert set(predict("m.h5 new.csv")[1][:, 0]) == {""}
    described = result("inspect m.h5")
    assert [described[key] for key in ("task", "width", "classes")] == ["map", 7, list("abc")]
    assert "7x6 rectangular" in run("inspect m.h5").stdout


def test_labels_and_weights_do_not_size_or_stop_a_map():
    table = cloud(100)
    rows = [[*row, 1000, "ab"[n] if n < 2 else ""] for n, row in enumerate(table)]
    write_csv("d.csv", rows, "a,b,c,d,w,kind")
    side = som("d.csv --target kind --ignore w -o m.h5")["width"]
    for options in "--target kind --ignore w", "--ignore kind --weights w":
        found = result(f"search d.csv {options} --map auto --folds 2 --device {DEVICE}")
        assert found["best"]["settings"]["map"] == f"{side}x{side}"
    write_csv("unlabelled.csv", rows[2:], "a,b,c,d,w,kind")
    assert som("unlabelled.csv --init m.h5 -o again.h5")["train"]["rows"] == 98
    assert (Map("again.h5").parts["labels"] == -1).all()


def test_there_is_no_target_unless_asked(blobs):
    points, labels = blobs
    assert som("blobs.csv")["inputs"] == 5
    write_h5("d.h5", inputs=points, targets=labels)
    assert som("d.h5 -o m.h5")["inputs"] == 2 and "labels" not in Map("m.h5").parts
    assert len(predicted("m.h5 d.h5")) == result("eval m.h5 d.h5")["rows"] == 90
    assert som("d.h5 --task classify")["classes"] == ["0", "1", "2"]
    refused("eval m.h5 d.h5 --task classify", "no labels")


@pytest.mark.parametrize("options", ["", "--mode online", "--neighborhood bubble --map-start rows"])
@pytest.mark.parametrize(
    "rows", [[[1, 5, 2], [2, 5, ""], [4, 5, 1]], [[3, 3]] * 4, [[1], [2], [7]], [[1, 2]]]
)
def test_degenerate_data_gives_no_nan(rows, options):
    write_csv("d.csv", rows)
    trained = som(f"d.csv --map 30x20 --final-radius 0.01 {options} -o m.h5")
    assert 0 <= trained["quantization_error"] < 0.5 and 0 <= trained["topographic_error"] <= 1
    assert trained["empty_nodes"] >= 596
    assert all(np.isfinite(part).all() for part in Map("m.h5").parts.values())


def test_a_row_without_a_value_has_no_winner():
    table = cloud(30)
    write_h5("whole.h5", inputs=table)
    write_h5("holed.h5", inputs=np.insert(table, 3, np.nan, 0))
    done = run(f"som holed.h5 --map 4x3 --map-start rows --device {DEVICE} -o m.h5")
    assert "1 of the training rows had no value" in done.stderr
    close(Map("m.h5").codes, codes("whole.h5 --map 4x3 --map-start rows"))
    rows = predict("m.h5 holed.h5")[1]
    assert len(rows) == 31 and set(rows[3]) == {""}
    assert "\n%30\n" in run("export m.h5 --format bm").stdout


def test_init_goes_on_from_a_map(cells):
    som("cells.h5 --map 5x4 --grid hexagonal --iterations 3 -o first.h5")
    expected = Map("first.h5")
    expected.train_batch(cells, [0.7])
    close(codes("cells.h5 --init first.h5 --iterations 1"), expected.codes, 1e-6)
    refused("som cells.h5 --init first.h5 --map 4x5", "contradicts")
    refused("som cells.h5 --init first.h5 --target 1", "no labels")
    refused("train cells.h5 --init first.h5", "a map, not a network")
    refused("predict first.h5 cells.h5 --layer 1", "this model is a map")


def test_init_can_leave_the_labels_behind(blobs):
    write_csv("bare.csv", blobs[0], "u,v")
    som("blobs.csv --target kind --map 5x4 -o labelled.h5")
    expected = codes("blobs.csv --init labelled.h5")
    assert "labels" in Map("codes.h5").parts
    for data in "bare.csv", "blobs.csv":
        close(codes(f"{data} --init labelled.h5 --target none"), expected)
        assert "labels" not in Map("codes.h5").parts
    assert predict("codes.h5 blobs.csv")[0][0] == "node_x"
    assert som("bare.csv --init codes.h5 --target none")["targets"] == []


def test_an_online_epoch_that_is_cut_short_is_kept():
    write_h5("d.h5", inputs=cloud(200000))
    line = "d.h5 --map 40x40 --mode online"
    limited = som(f"{line} --iterations 1 --time-limit 0.01")
    assert limited["stop"] == "time"
    traced = f"som {line} --iterations 1000 --device {DEVICE} -o m.h5 --trace -"
    with subprocess.Popen(command(traced), stdout=subprocess.PIPE, env=environment()) as process:
        assert all(process.stdout.readline() for _ in range(2))
        time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    iterations = result("inspect m.h5")["result"]["iterations"]
    assert process.returncode == 75 and len(stored("m.h5", "history/loss")) == iterations + 1


def test_history_and_stops(cells):
    line = "cells.h5 --map 5x4 --radius 1 --final-radius 1"
    before = som(f"{line} --iterations 2")["quantization_error"]
    som(f"{line} --iterations 3 -o m.h5")
    close(stored("m.h5", "history/loss")[3], before, 1e-6)
    assert som(f"{line} --iterations 100000000 --time-limit 0.05")["stop"] == "time"
    endless = f"som {line} --mode online --iterations 100000000 --device {DEVICE} -o stopped.h5"
    with subprocess.Popen(
        command(f"{endless} --trace -"), stdout=subprocess.PIPE, env=environment()
    ) as process:
        assert all(process.stdout.readline() for _ in range(3))
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    assert process.returncode == 75 and result("inspect stopped.h5")["result"]["iterations"] > 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--map 5", "50x30"),
        ("--map 0x5", "50x30"),
        ("--map 1x1", "two nodes"),
        ("--map 100000x100000", "MB of memory"),
        ("--map 4000x4000 --memory 100M", "4000x4000 map of 4 inputs needs"),
        ("--map 4x3 --grid hexagonal --topology toroidal", "even height"),
        ("--precision float64", "float32"),
        ("--schedule cosine", "linear or exponential"),
        ("--rate 0.1", "--mode online"),
        ("--mode online --rate 2", "at most 1"),
        ("--hidden 3", "not an option of som"),
        ("--target 1 --task regress", "labels"),
    ],
)
def test_refusals(cells, options, words):
    refused(f"som cells.h5 --device {DEVICE} {options} -o m.h5", words)
    assert not Path("m.h5").exists()


def test_a_listing_of_winners_recalls_the_missing_codes(blobs):
    points, _ = blobs
    write_csv("holed.csv", np.r_[points, [[-99, 3], [3, -99]]])
    som("holed.csv --map 5x3 --missing -99 -o m.h5")
    listed = np.loadtxt(run("export m.h5 --format bm --data holed.csv").stdout.splitlines()[2:])
    assert (listed[:, :0:-1] == predicted("m.h5 holed.csv")[:, :2]).all()


def test_exports(blobs):
    points, _ = blobs
    lines = [f"{7 * n + 3}\t{u}\t{v}" for n, (u, v) in enumerate(points)]
    Path("d.lrn").write_text("\n".join(["% 90", "% 3", "% 9\t1\t1", "% Key\tu\tv", *lines, ""]))
    som("d.lrn --map 5x3 -o m.h5")
    model = Map("m.h5")
    y, x = np.divmod(model.distances(points).argmin(1), 5)
    expected = {
        "wts": ("%3 5\n%2\n", model.codes),
        "umx": ("%3 5\n", model.parts["u_matrix"]),
        "bm": ("%3 5\n%90\n", np.c_[7 * np.arange(90) + 3, y, x]),
    }
    for name, (header, cells) in expected.items():
        run(f"export m.h5 -o m.{name}")
        assert Path(f"m.{name}").read_text().startswith(header)
        assert (np.loadtxt(f"m.{name}", comments="%") == cells).all()
    others = run("export m.h5 --format bm --data blobs.csv").stdout
    assert (np.loadtxt(others.splitlines()[2:]) == np.c_[np.arange(90), y, x]).all()
    refused("export m.h5", "--format", "wts, bm, umx")
    refused("export m.h5 --format wts --data d.lrn", "takes no --data")
    refused("export m.h5 --format bm -o d.lrn", "would replace")
    refused(f"export {ROOT}/tests/unit/fixtures/model-v1.h5 --format wts", "for a map")


def test_stored_and_damaged_files():
    fixture = ROOT / "tests/unit/fixtures/map-v1.h5"
    model = Map(fixture)
    write_csv("d.csv", model.codes, "u,v")
    assert (predict(f"{fixture} d.csv")[1][:, 3].astype(int) == np.arange(12)).all()
    damages = {
        "map/codes": model.codes[1:],
        "map/hits": np.full((4, 3), np.nan),
        "map/labels": np.full((4, 3), 3),
        "map/u_matrix": np.ones((3, 4)),
    }
    for name, array in damages.items():
        with h5py.File(shutil.copyfile(fixture, "m.h5"), "r+") as file:
            del file[name]
            file[name] = array
        refused("predict m.h5 d.csv", "not a valid model", name)
    with h5py.File(shutil.copyfile(fixture, "m.h5"), "r+") as file:
        file.attrs["width"] = 1 << 23
    refused("predict m.h5 d.csv", "out of range")


def test_search(cells):
    line = "search cells.h5 --map 2x2 --map 5x4 --radius 1 --radius 2 --folds 3 --iterations 4"
    line += f" --device {DEVICE}"
    alone = result(f"{line} -o alone")
    assert alone["fits"] == 12 and alone["best"]["settings"]["map"] == "5x4"
    assert table("alone/results.csv")[0]["topographic_error_mean"]
    best = alone["best"]["settings"]
    options = f"--map {best['map']} --radius {best['radius']} --iterations 4"
    close(Map("alone/best.h5").codes, codes(f"cells.h5 {options}"))

    held = np.array([row["fold"] == "1" for row in table("alone/folds.csv")])
    write_h5("rest.h5", inputs=cells[~held])
    som("rest.h5 --map 2x2 --radius 1 --iterations 4 -o fold.h5")
    score = table("alone/scores.csv")[0]
    found = [float(score["held_out"]), float(score["topographic_error"])]
    close(found, Map("fold.h5").errors(cells[held]), 1e-5)

    shared = result(f"{line} -o shared", ranks=3)
    assert shared["candidates"] == alone["candidates"]
    assert result(f"{line} -o alone --resume")["resumed_fits"] == 12


def test_search_of_modes_and_its_refusals(blobs):
    line = "search blobs.csv --target kind --map 4x4"
    found = result(f"{line} --mode batch --mode online --rate 0.3 --test 0.2 --device {DEVICE}")
    assert {c["settings"]["rate"] for c in found["candidates"]} == {None, 0.3}
    assert found["split"] == "stratified" and found["test"]["accuracy"] > 0.8
    assert "--map 4x4 --radius 2" in run(f"{line} --radius 1 --radius 2").stdout
    refused(f"{line} --hidden 3", "--hidden is for networks")
    refused(f"{line} --scale none --scale zscore", "one value of --scale")
    refused(f"{line} --ensemble 2 -o study", "--ensemble is for networks")
    refused("search blobs.csv --radius 2", "needs --map")


@pytest.mark.skipif(not os.environ.get("MARQ_DATA"), reason="MARQ_DATA is not set")
@pytest.mark.parametrize("options", ["", "--mode online", "--map 20x14 --grid hexagonal"])
def test_hepta_separates(options):
    """No node wins rows of two clusters, and each cluster is one piece of the map."""
    data = Path(ROOT, os.environ["MARQ_DATA"])
    trained = som(f"{data}/Hepta.lrn --labels {data}/Hepta.cls {options} -o m.h5")
    assert trained["train"]["accuracy"] == 1 and len(trained["classes"]) == 7
    model = Map("m.h5")
    rows = np.loadtxt(data / "Hepta.lrn", comments="%")[:, 1:]
    classes = np.loadtxt(data / "Hepta.cls", comments="%")[:, 1]
    regions = classes[model.distances(rows).argmin(0)]
    linked = (model.touching() | np.eye(len(regions), dtype=bool)) & (regions[:, None] == regions)
    for _ in range(6):
        linked = 1.0 * linked @ linked > 0
    winners = model.distances(rows).argmin(1)
    assert (linked[np.ix_(winners, winners)] == (classes[:, None] == classes)).all()
