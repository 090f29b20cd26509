"""What a search computes: candidates, folds, fits, scores and choices."""

import itertools
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from studies import GRID, SAME, column, fits, search, table
from support import (
    DEVICE,
    SANITIZED,
    close,
    clusters,
    different,
    fitted,
    forward,
    peak_bytes,
    predicted,
    refused,
    regression,
    result,
    run,
    train,
    weights,
    write_csv,
)


def tried(line, *names):
    """The named settings of each candidate, in the grid's order."""
    found = search(f"plant.csv --folds 2 --iterations 0 {line}")["candidates"]
    found.sort(key=lambda candidate: candidate["candidate"])
    return [tuple(candidate["settings"][name] for name in names) for candidate in found]


def test_ranges_and_repeated_options_make_a_grid_without_repeats(plant):
    line = "--hidden 4:13:4,2:3 --hidden 0:1 --hidden 8,2 --damping 1 --damping 0.5 --damping 1.0"
    shapes = ["4,2", "8,2", "12,2", "4,3", "8,3", "12,3", "none", "1"]
    assert tried(line, "damping", "hidden") == list(itertools.product([1, 0.5], shapes))


def test_a_sample_is_seeded_distinct_and_needs_no_grid(plant):
    line = "--hidden 1:9,1:9,1:9,1:9,1:9,1:9,1:9,1:9,1:9,1:9,1:9,1:9,1:9 --samples 12"
    sample = tried(line, "hidden")
    assert len(set(sample)) == 12 and sample == tried(line, "hidden")
    assert not set(sample) & set(tried(f"{line} --seed 1", "hidden"))
    assert len(tried("--hidden 2:5 --hidden 3:6 --samples 7", "hidden")) == 5
    assert len(set(tried("--hidden 2:5 --hidden 2:6 --samples 5", "hidden"))) == 5


@pytest.mark.parametrize("solver", ["normal", "dual", "iterative"])
def test_each_fit_equals_the_same_fit_alone_and_the_best_restart_is_scored(solver):
    cells = np.c_[regression(90), np.random.default_rng(1).uniform(0, 0.3, 90), np.zeros(90)]
    cells[::7, 1], cells[5, 5] = np.nan, 1
    header = "a,b,c,y,w,rare"
    write_csv("data.csv", cells, header)
    common = f"--target y --weights w --iterations 5 --validation 0 --solver {solver}"
    line = "--hidden 4 --scale zscore --scale minmax --folds 3 --restarts 2"
    report = search(f"data.csv {common} {line} -o study")
    folds, made = column("study/folds.csv", "fold"), fits("study")
    for candidate in report["candidates"]:
        errors = []
        for fold in (1, 2, 3):
            write_csv("inside.csv", cells[folds != fold], header)
            write_csv("outside.csv", cells[folds == fold], header)
            alone = []
            for restart in (1, 2):
                fit = made[candidate["candidate"], fold, restart, 1]
                options = (
                    f"--hidden 4 --scale {candidate['settings']['scale']} --seed {fit['seed']}"
                )
                alone.append(train(f"inside.csv {common} {options} --test outside.csv -o one.h5"))
                close(fit["values"], weights("one.h5"))
            kept = min(alone, key=lambda one: one["train"]["rmse"])
            errors.append([kept["train"]["rmse"], kept["test"]["rmse"]])
        close([candidate[key]["mean"] for key in ("train", "held_out")], np.mean(errors, 0))
        close([candidate[key]["std"] for key in ("train", "held_out")], np.std(errors, 0, ddof=1))
    assert len({fit["seed"] for fit in made.values()}) == 6


def test_with_early_stopping_the_validation_loss_chooses_the_restart(plant):
    search("plant.csv --hidden 6 --restarts 4 --folds 3 --patience 2 -o study")
    made = fits("study")
    assert {fit["stop"] for fit in made.values()} == {"validation"}
    for row in table("study/scores.csv"):
        losses = [float(made[1, int(row["fold"]), r, 1]["loss"]) for r in (1, 2, 3, 4)]
        assert int(row["restart"]) == 1 + np.argmin(losses)
        assert [row[f"{s}_rows"] for s in ("train", "validation", "held_out")] == ["68", "12", "40"]


def test_a_fit_does_not_depend_on_the_other_candidates(plant):
    search(f"plant.csv {GRID} -o all")
    search("plant.csv --hidden 4 --folds 3 --iterations 5 -o one")
    for fold in (1, 2, 3):
        close(fits("one")[1, fold, 1, 1]["values"], fits("all")[3, fold, 1, 1]["values"], SAME)


def test_the_ranking_and_the_smallest_within_a_standard_error(plant):
    line = "search plant.csv --hidden 1:12 --iterations 40 --restarts 2"
    report = search(f"{line[7:]} -o study")
    ranked = report["candidates"]
    means = [candidate["held_out"]["mean"] for candidate in ranked]
    assert means == sorted(means) and report["best"] == ranked[0]
    close(column("study/results.csv", "held_out_mean"), means, 0)
    limit = means[0] + ranked[0]["held_out"]["std"] / np.sqrt(5)
    near = [candidate for candidate in ranked if candidate["held_out"]["mean"] <= limit]
    assert report["smallest"] == min(near, key=lambda candidate: candidate["weights"])
    assert report["fits"] == 120 == len(fits("study"))
    assert report["iterations"] == column("study/fits.csv", "iterations").sum()
    assert 0 < report["train_seconds"] < report["seconds"]
    shown = run(f"{line} --device {DEVICE}").stdout
    assert f"smallest    --hidden {report['smallest']['settings']['hidden']} " in shown


def test_equal_numbers_of_mistakes_tie_and_the_loss_decides():
    inputs, labels = clusters(150, 15)
    write_csv("data.csv", np.c_[inputs, labels])
    found = search("data.csv --task classify --hidden 1:40 --iterations 2")["candidates"]
    keys = [(round(150 * at["held_out"]["mean"]), at["held_out_loss"]["mean"]) for at in found]
    assert keys == sorted(keys)
    assert len({at["held_out"]["mean"] for at in found}) == len(dict(keys)) < 40


def test_without_a_refit_the_target_and_idle_options_are_still_named(plant):
    done = run(f"search plant.csv --device {DEVICE} --iterations 2 --validation 0 --patience 3")
    assert done.stdout.startswith("RMSE of y over 5 shuffled folds")
    assert done.stderr.count("--patience has no effect") == 1


def test_the_summary_names_the_saved_models(plant):
    line = "search plant.csv --device cpu --iterations 2"
    assert run(f"{line} -o one").stdout.endswith("saved       one/best.h5\n")
    shown = run(f"{line} --ensemble 2 -o two/").stdout
    assert shown.endswith("saved       two/best.h5 and two/ensemble.h5\n")
    assert "best.h5" not in run(f"{line} --test 0.2").stdout


def test_the_best_is_refitted_as_train_would(plant):
    common = "plant.csv --test 0.2 --iterations 8 --seed 3 --threads 3"
    report = search(f"{common} --hidden 2:5 --regularization 0 --regularization 2 -o study")
    best = report["best"]["settings"]
    line = f"{common} --hidden {best['hidden']} --regularization {best['regularization']}"
    close(weights("study/best.h5"), fitted(line), SAME)
    assert report["model"]["threads"] == 3
    test = plant[[row["final_set"] == "test" for row in table("study/folds.csv")]]
    errors = forward("study/best.h5", test[:, :3]) - test[:, 3:]
    assert report["test"]["rows"] == 24
    close(report["test"]["rmse"], np.sqrt(np.mean(errors**2)))


def member(folder, fold):
    """All the numbers of the ensemble's member for a fold, scaling and fill values included."""
    arrays = []
    with h5py.File(f"{folder}/ensemble.h5") as file:
        group = file[f"members/{fold}"]
        group.visititems(lambda _, at: arrays.extend(np.ravel(at) if hasattr(at, "shape") else []))
    return np.array(arrays)


@pytest.mark.parametrize("split", ["", "--split contiguous", "--group g"])
def test_held_out_rows_do_not_reach_a_folds_weights_or_scaling(split):
    cells = np.c_[regression(100), np.random.default_rng(2).uniform(0.1, 1, 100), np.r_[:100] % 17]
    cells[::9, 0] = np.nan
    line = f"data.csv --target y --weights w --hidden 4 --iterations 20 --ensemble 5 {split}"
    write_csv("data.csv", cells, "a,b,c,y,w,g")
    search(f"{line} -o before")
    cells[column("before/folds.csv", "fold") == 2, :5] *= [-40, 3, 1e6, 17, 90]
    write_csv("data.csv", cells, "a,b,c,y,w,g")
    search(f"{line} -o after")
    assert len(member("before", 2)) > 21 + 3 * 3
    close(member("after", 2), member("before", 2), 0)
    different(member("after", 1), member("before", 1))


def test_test_rows_touch_no_choice(plant):
    first = search(f"plant.csv {GRID} --test 0.25 -o before")
    plant[np.isnan(column("before/folds.csv", "fold"))] *= -7
    write_csv("plant.csv", plant, "a,b,c,y")
    second = search(f"plant.csv {GRID} --test 0.25 -o after")
    assert second["candidates"] == first["candidates"]
    close(weights("after/best.h5"), weights("before/best.h5"), 0)
    different(second["test"]["rmse"], first["test"]["rmse"])


def test_folds_are_stratified_for_classes_and_follow_the_seed():
    x, labels = clusters(103, 3)
    labels[:25] = 1
    write_csv("data.csv", [[*row, "abc"[label]] for row, label in zip(x, labels, strict=True)])
    report = search("data.csv --hidden 3 --iterations 20 -o study")
    folds = column("study/folds.csv", "fold")
    counts = np.array([np.bincount(labels[folds == f]) for f in range(1, 6)])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(1)) <= 1
    wrong = column("study/scores.csv", "held_out") * counts.sum(1)
    assert report["error"] == "misclassified" and np.abs(wrong - wrong.round()).max() < 1e-9
    search("data.csv --hidden 3 --iterations 0 --seed 1 -o other")
    different(column("other/folds.csv", "fold"), folds)


def test_contiguous_folds_and_held_out_shares_keep_the_order(plant):
    search("plant.csv --split contiguous --folds 4 --test 0.2 --validation 0.25 -o study")
    assert list(column("study/folds.csv", "fold")[:96]) == list(np.repeat([1, 2, 3, 4], 24))
    sets = [row["final_set"] for row in table("study/folds.csv")]
    assert sets == ["train"] * 72 + ["validation"] * 24 + ["test"] * 24


@pytest.mark.parametrize(
    "name, pattern",
    [("S{}", ""), ("{}", ""), ("R01_S{}_{}", "'(S[0-9]+)_'"), ("{:02}{}", "'^..'")],
)
def test_a_group_is_never_split_and_is_no_input(plant, name, pattern):
    people = np.random.default_rng(4).integers(0, 23, 120)
    rows = [[name.format(10 + person, n), *plant[n]] for n, person in enumerate(people)]
    write_csv("data.csv", rows, "who,a,b,c,y")
    grouping = f"--group who {pattern and '--group-pattern'} {pattern}"
    report = search(f"data.csv {grouping} --test 0.2 --iterations 2 -o study")
    places = [(row["fold"], row["final_set"]) for row in table("study/folds.csv")]
    assert len(set(zip(people, places, strict=True))) == len(set(people))
    assert {place[1] for place in places} == {"train", "validation", "test"}
    assert np.ptp(column("study/scores.csv", "held_out_rows")) <= 4
    assert report["model"]["inputs"] == 3


def test_a_row_without_weight_or_target_is_as_good_as_removed(plant):
    cells = np.c_[plant, np.ones(120)]
    write_csv("clean.csv", cells, "a,b,c,y,w")
    extra = [[1e300, 0, 0, 1, 0], [5, 5, 5, np.nan, 1]]
    write_csv("padded.csv", [*cells[:50], *extra, *cells[50:]], "a,b,c,y,w")
    clean, padded = (search(f"{name}.csv --weights w {GRID}") for name in ("clean", "padded"))
    assert padded["candidates"] == clean["candidates"]


def test_halving_drops_the_worst_and_gives_survivors_their_full_fits(plant):
    line = "plant.csv --hidden 1:10 --folds 3 --iterations 90 --validation 0"
    full, halved = search(f"{line} -o full"), search(f"{line} --halving -o halved")
    short = search(line.replace("90", "10"))["candidates"]
    ranked = halved["candidates"]
    assert [candidate["round"] for candidate in ranked] == [3] * 2 + [2] * 2 + [1] * 6
    assert [c["candidate"] for c in ranked[4:]] == [c["candidate"] for c in short[4:]]
    assert halved["iterations"] <= 3 * (10 * 10 + 4 * 30 + 2 * 90) < full["iterations"]
    errors = {c["candidate"]: c["held_out"]["mean"] for c in full["candidates"]}
    for candidate in ranked[:2]:
        close(candidate["held_out"]["mean"], errors[candidate["candidate"]], 1e4 * SAME)


def test_halving_repeats_no_fit_that_stopped_by_itself(plant):
    report = search("plant.csv --hidden 1:10 --folds 3 --halving --goal 1e9")
    assert report["rounds"] == 3 and report["fits"] == 30


def test_an_ensemble_is_the_mean_of_the_best_fits(plant):
    write_csv("test.csv", regression(30, seed=9), "a,b,c,y")
    report = search(f"plant.csv {GRID} --ensemble 8 --test test.csv -o study")
    members = report["ensemble"]["members"]
    first, second = (candidate["candidate"] for candidate in report["candidates"][:2])
    assert [at["candidate"] for at in members] == [first] * 6 + [second] * 2
    kept = column("study/scores.csv", "restart")[3 * first - 3 : 3 * first]
    assert [at["restart"] for at in members[:6]] == [*kept, *(3 - kept)]
    spread, mean = predicted("study/ensemble.h5 test.csv").T
    rmse = np.sqrt(np.mean((mean - regression(30, seed=9)[:, 3]) ** 2))
    close(report["ensemble"]["test"]["rmse"], rmse)
    assert spread.min() > 0 and result("inspect study/ensemble.h5")["ensemble"] == 8


def test_a_fit_that_fails_is_recorded_and_the_others_go_on(plant):
    line = "plant.csv --hidden 3 --activation relu --folds 3 --start-range 1e200"
    report = search(f"{line} --start-range 0.5 -o study")
    assert [candidate["status"] for candidate in report["candidates"]] == ["complete", "failed"]
    failed = [fit for fit in fits("study").values() if fit["stop"] == "failed"]
    assert len(failed) == 3 == report["failed_fits"]
    assert all("overflows" in fit["failure"] for fit in failed)
    assert search(f"{line} --start-range 0.5 -o study --resume")["resumed_fits"] == 6
    refused(f"search --device {DEVICE} {line}", "no candidate", "overflows")


def peak_megabytes(line):
    return peak_bytes(f"search plant.csv --device {DEVICE} {line}") / 2**20


@pytest.mark.skipif(SANITIZED, reason="the sanitizer holds on to freed memory")
def test_ten_thousand_fits_need_no_more_memory_than_a_thousand(plant):
    line = "--hidden 60:69 --iterations 0 --restarts"
    few, many = peak_megabytes(f"{line} 20 -o few"), peak_megabytes(f"{line} 200 -o many")
    assert len(fits("many")) == 10000 and Path("many/weights.bin").stat().st_size > 25e6
    # Holding the weights would take 25 MB. CUDA's own share varies by several.
    assert many - few < (12 if DEVICE == "gpu" else 5)


@pytest.mark.parametrize(
    "line, words",
    [
        ("--hidden 9:2", ["--hidden", "9:2"]),
        ("--hidden 2:9:0", ["--hidden", "2:9:0"]),
        ("--hidden 2:,3", ["--hidden", "2:,3"]),
        ("--hidden 0:3,4", ["--hidden 0,4"]),
        ("--hidden 1:1000,1:1000", ["1000000 candidates", "--samples"]),
        ("--hidden 1:9999,1:9999,1:9999,1:9999 --samples 2", ["grid", "limit"]),
        ("--hidden 1:1000 --restarts 1000", ["5000000 fits"]),
        ("--hidden 3 --hidden 3,3 --activation tanh,relu", ["--hidden 3:", "2 names"]),
        ("--damping 1 --damping -1", ["--damping", "-1"]),
        ("--seed 1 --seed 2", ["one value", "--seed"]),
        ("--folds 1", ["--folds", "2 to"]),
        ("--folds 121", ["121 folds", "120"]),
        ("--restarts 0", ["--restarts"]),
        ("--split stratified", ["classes"]),
        ("--group z", ["--group", "'z'"]),
        ("--group a,b", ["--group", "one column"]),
        ("--group y --target y", ["--group", "--target"]),
        ("--group a --group-pattern '('", ["regular expression"]),
        ("--group a --group-pattern x", ["line 2", "does not match"]),
        ("--group a --group-pattern '^.'", ["5 folds", "groups", "2"]),
        ("--group a", ["group of its own", "--group-pattern"]),
        ("--group-pattern x", ["needs --group"]),
        ("--ensemble 6", ["--ensemble 6", "5"]),
        ("--ranks-per-fit 2", ["--ranks-per-fit 2", "1 rank"]),
        ("--time-limit 5", ["--time-limit"]),
    ],
)
def test_bad_options_are_refused_and_leave_no_folder(plant, line, words):
    refused(f"search plant.csv {line} -o study", *words)
    assert not Path("study").exists()


@pytest.mark.skipif("MARQ_DATA" not in os.environ, reason="MARQ_DATA names no data folder")
def test_people_stay_together_in_the_parkinsons_data():
    path = Path(os.environ["MARQ_DATA"]) / "parkinsons.data"
    line = "--target status --task classify --group name --group-pattern '(.*)_' --hidden 4"
    search(f"{path} {line} -o study")
    people = [row["name"].rsplit("_", 1)[0] for row in table(path)]
    folds = column("study/folds.csv", "fold")
    assert len(set(zip(people, folds, strict=True))) == len(set(people)) == 32
    healthy = column(path, "status") == 0
    assert all(0 < healthy[folds == fold].mean() < 0.5 for fold in range(1, 6))
