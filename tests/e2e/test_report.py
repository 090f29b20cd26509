"""marq report: what its plots show, against numpy."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from reports import Page, classed, number, report, text
from studies import column, search, table
from support import (
    DEVICE,
    MARQ,
    ROOT,
    SLOW,
    close,
    clusters,
    forward,
    refused,
    regression,
    result,
    run,
    stored,
    train,
    weights,
    write_csv,
    write_h5,
    write_regression,
)

QUICK = "--hidden 4 --iterations 8"
HOSTILE = ["</script><b>&amp;", "*/ \"größe\" 'x' $(id)", "長" * 40 + "W" * 300 + "end"]
# Positions are rounded to a tenth of a pixel.
SEEN = 4e-3


def same_points(panel, actual, predicted):
    """In any order."""
    shown, expected = np.c_[panel.line("cloud")], np.c_[actual, predicted]
    assert shown.shape == expected.shape
    gaps = np.abs(shown[:, None] - expected).max(2)
    assert max(gaps.min(0).max(), gaps.min(1).max()) <= SEEN * np.ptp(expected)


def same_histogram(panel, style, errors, row_weights=None):
    edges, heights = panel.histogram(style)
    edges = np.linspace(edges[0], edges[-1], len(edges))
    counts = np.histogram(errors, edges, weights=row_weights)[0]
    total = len(errors) if row_weights is None else row_weights.sum()
    # A row within a rounded pixel of an edge may fall on either side.
    assert np.abs(np.cumsum(heights) - np.cumsum(100 * counts / total)).max() < 2.5
    assert abs(heights.sum() - 100) < 1


def slopes(path, x, outputs=lambda y: y):
    """Central differences times each input's deviation: rows x inputs x outputs."""
    steps = np.diag(1e-5 * x.std(0))
    return np.stack([outputs(forward(path, x + h) - forward(path, x - h)) / 2e-5 for h in steps], 1)


def same_bars(page, names, expected):
    bars = page.panels("sensitivities")[0].bars()
    assert list(bars) == [names[i] for i in np.argsort(-expected)]
    close([bars[name] for name in names], expected, SEEN)


def test_a_regression_shows_each_set_of_rows(plant):
    trained = train(f"plant.csv {QUICK} --test 0.2 --seed 3 -o m.h5")
    page = report("m.h5")
    assert page.figures == ["history", "agreement", "errors", "sensitivities"]
    predicted, left = forward("m.h5", plant[:, :3])[:, 0], set(range(120))
    panels, scores = page.panels("agreement"), page.table("scores")
    for style, name in enumerate(["train", "validation", "test"]):
        shown = np.c_[panels[style].line("cloud")]
        rows = np.abs(shown[:, None] - np.c_[plant[:, 3], predicted]).max(2).argmin(1)
        left -= set(rows)
        same_points(panels[style], plant[rows, 3], predicted[rows])
        errors = predicted[rows] - plant[rows, 3]
        close(np.sqrt(np.mean(errors**2)), trained[name]["rmse"])
        close(number(scores[style]["RMSE"]), trained[name]["rmse"], 1e-3)
        same_histogram(page.panels("errors")[0], style, errors)
    assert not left
    same_bars(page, "abc", np.sqrt((slopes("m.h5", plant[:, :3]) ** 2).mean((0, 2))))
    loss, error = page.panels("history")
    close(loss.line("line s0")[0], np.arange(9), SEEN)
    close(loss.line("line s0")[1] / stored("m.h5", "history/loss"), np.ones(9), 0.01)
    close(
        error.line("line s1")[1] ** 2 / stored("m.h5", "history/validation_error"), np.ones(9), 0.02
    )


def test_several_targets_with_weights_and_missing_cells():
    random = np.random.default_rng(0)
    x, w = random.normal(size=(150, 2)), random.integers(0, 3, 150)
    y = np.c_[1e3 * x[:, 0] * x[:, 1], np.sin(x[:, 0]) / 1e3]
    y[::7, 1] = np.nan
    write_csv("d.csv", np.c_[x, w, y], "p,q,w,big,small")
    train(f"d.csv {QUICK} --target big,small --weights w --validation 0 -o m.h5")
    page, outputs = report("m.h5"), forward("m.h5", x)
    for k, (points, errors) in enumerate(zip(page.panels("agreement"), page.panels("errors"))):
        rows = (w > 0) & ~np.isnan(y[:, k])
        same_points(points, y[rows, k], outputs[rows, k])
        same_histogram(errors, 0, (outputs - y)[rows, k], w[rows])
    repeated = np.repeat(np.arange(150), w)
    each = np.sqrt((slopes("m.h5", x[repeated]) ** 2).mean(0)) / np.nanstd(y[repeated], 0)
    overall = np.sqrt((each**2).mean(1))
    same_bars(page, "pq", overall)
    assert (
        np.abs(page.panels("sensitivities")[1].matrix() - each[np.argsort(-overall)]).max() < 0.006
    )
    assert f"{(w == 0).sum()} of 150" in text(page["rows"])


def test_of_many_targets_the_worst_are_shown():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 2))
    y = x[:, :1] + random.normal(size=(60, 30)) * random.uniform(0.1, 2, 30)
    write_h5("d.h5", inputs=x, targets=y)
    train("d.h5 --hidden none --validation 0 -o m.h5")
    page, r2 = report("m.h5"), 1 - ((forward("m.h5", x) - y) ** 2).mean(0) / y.var(0)
    worst = [f"target_{k + 1}" for k in np.argsort(r2)[:12]]
    assert [panel.heading for panel in page.panels("agreement")] == worst
    close(page.panels("merits")[0].line("line s0")[1], np.sort(r2), SEEN)


@pytest.mark.parametrize("classes", [2, 4, 60])
def test_a_classifier(classes):
    x, labels = clusters(240, classes)
    write_csv("d.csv", [[*row, f"c{k:02}"] for row, k in zip(x, labels)], "a,b,kind")
    train(f"d.csv {QUICK} --method rprop --validation 0 -o m.h5")
    page, p = report("m.h5"), forward("m.h5", x)
    p = np.c_[1 - p, p] if classes == 2 else p
    (panel,) = page.panels("confusion")
    expected = np.zeros((classes, classes))
    np.add.at(expected, (labels, p.argmax(1)), 1)
    if classes < 60:
        assert (panel.matrix() == expected).all()
        assert panel.names()[:classes] == [f"c{k:02}" for k in range(classes)]
    else:
        assert ((panel.picture() > 0) == (expected > 0)).all()
    edges, heights = page.panels("errors")[0].histogram(0)
    counts = np.histogram(1 - p[range(240), labels], 20, (0, 1))[0]
    close(heights[counts > 0], 100 * counts[counts > 0] / 240, 0.01)
    same_bars(page, "ab", np.sqrt((slopes("m.h5", x) ** 2).sum(2).mean(0)))
    if classes > 20:
        recall = np.bincount(labels, p.argmax(1) == labels) / 4
        np.fill_diagonal(expected, 0)
        worst = np.argsort(-expected.sum(1), kind="stable")[:12]
        assert [list(row.values()) for row in page.table("mistakes")] == [
            [f"c{k:02}", "4", f"{row.sum():.0f}", f"c{row.argmax():02}", f"{row.max():.0f}"]
            for k, row in zip(worst, expected[worst], strict=True)
        ]
        assert np.abs(page.panels("merits")[0].line("line s0")[1] - np.sort(recall)).max() < SEEN


def test_a_category_is_as_sensitive_as_the_number_that_it_stands_for():
    random = np.random.default_rng(0)
    kind, x = np.arange(3000) % 3, random.normal(size=3000)
    write_csv("d.csv", zip(np.array(list("rgb"))[kind], x, 5 * kind + x), "colour,x,y")
    train("d.csv --hidden none --regularization 0 -o m.h5")
    bars = report("m.h5").panels("sensitivities")[0].bars()
    close([bars["colour"], bars["x"]], [5 * kind.std(), x.std()], 0.04)


def test_a_series_is_split_in_time():
    y = np.sin(np.arange(200) / 5) + np.random.default_rng(0).normal(size=200) / 10
    write_csv("d.csv", y[:, None], "y")
    train(f"d.csv {QUICK} --lags 2 --test 0.2 -o m.h5")
    page, past = report("m.h5"), np.c_[y[1:-1], y[:-2]]
    predicted = forward("m.h5", past)[:, 0]
    same_points(page.panels("agreement")[2], y[160:], predicted[158:])
    rows, shown = page.panels("course")[0].line("line s1")
    close(rows, np.arange(3, 201), SEEN)
    close(shown, predicted, SEEN)
    same_bars(page, ["y[t-1]", "y[t-2]"], np.sqrt((slopes("m.h5", past) ** 2).mean((0, 2))))


def test_a_stack_has_its_curve_and_sensitivities(plant):
    train("plant.csv --target none --hidden 3 --pretrain autoencoder:3 -o m.h5")
    page = report("m.h5")
    assert page.figures == ["history", "sensitivities"]
    same_bars(page, "abcy", np.sqrt((slopes("m.h5", plant) ** 2).mean((0, 2))))


@pytest.mark.parametrize("rows", [1_000_000 if SLOW else 30_000])
def test_many_rows_give_a_small_page_that_misses_none(rows):
    table = regression(rows)
    table[123, 3] = 500
    write_regression("d.h5", table)
    train("d.h5 --hidden 3 --iterations 3 --validation 0 -o m.h5")
    page, predicted = report("m.h5"), forward("m.h5", table[:, :3])[:, 0]
    assert len(page.source) < 40_000
    (panel,) = page.panels("agreement")
    image = panel.element.find(".//image")
    ends = panel.values("x", float(image.get("x")) + np.array([0, float(image.get("width"))]))
    counts = np.histogram2d(predicted, table[:, 3], 96, [ends, ends])[0][::-1]
    assert ((panel.picture() > 0) != (counts > 0)).sum() <= 2 and panel.picture()[:, -3:].any()
    assert np.corrcoef(panel.picture()[counts > 9], np.log(counts[counts > 9]))[0, 1] > 0.95
    same_histogram(page.panels("errors")[0], 0, predicted - table[:, 3])
    assert text(page["errors"]).rstrip().endswith("in no bar: 1.")


@pytest.mark.parametrize("scale, shift", [(0, 0), (0, 7), (1e150, 0), (1e-150, 0), (1e-3, 1e9)])
def test_axes_hold_values_of_any_size(plant, scale, shift):
    plant[:, 3] = plant[:, 3] * scale + shift
    plant[:, 2], plant[::9, 0] = 5, np.nan
    write_csv("d.csv", plant, "a,b,c,y")
    train(f"d.csv {QUICK} --validation 0 -o m.h5")
    page = report("m.h5")
    for name in ("history", "agreement", "errors"):
        for panel in page.panels(name):
            for axis in "xy":
                assert (np.diff(panel.ticks(axis)[1]) > 0).all() and len(panel.ticks(axis)[1]) > 1
    actual = page.panels("agreement")[0].line("cloud")[0]
    assert np.abs(actual - plant[:, 3]).max() <= SEEN * (np.ptp(plant[:, 3]) or 1)


def test_rows_that_are_gone_or_changed_are_not_passed_off(plant):
    write_csv("test.csv", regression(30, seed=1), "a,b,c,y")
    train(f"plant.csv {QUICK} --test test.csv -o m.h5")
    dealt = {"train": 102, "validation": 18, "test": 30}

    def used(line):
        return result(f"report {line} -o page.html")["rows"], text(Page("page.html")["rows"])

    assert used("m.h5")[0] == dealt
    os.mkdir("moved")
    for name in ("m.h5", "plant.csv", "test.csv"):
        shutil.move(name, "moved")
    assert used("moved/m.h5")[0] == dealt
    shutil.move("moved/plant.csv", "renamed.csv")
    assert used("moved/m.h5 renamed.csv")[0] == dealt
    assert used("moved/m.h5 moved/test.csv")[0] == {"test": 30}
    rows, words = used("moved/m.h5")
    assert rows == {"test": 30} and "plant.csv, was not found" in words
    os.remove("moved/test.csv")
    plant[50, 1] += 1e-9
    write_csv("plant.csv", plant, "a,b,c,y")
    rows, words = used("moved/m.h5")
    assert rows == {} and "plant.csv, has changed" in words and "leaves out" in words
    page = Page("page.html")
    assert page.figures == ["history"] and len(page.table("scores")) == 3
    rows, words = used("moved/m.h5 plant.csv")
    assert rows == {"given": 120} and "not the training data" in words
    Path("plant.csv").write_text("something,else\n1,2\n")
    assert "has changed" in used("moved/m.h5")[1]


def test_lines_of_delimiters_are_no_rows_to_a_stack(plant):
    write_csv("t.csv", [*plant[:10], [""] * 4, *plant[10:30]], "a,b,c,y")
    train("t.csv --target none --pretrain cd:1 --validation 0 -o m.h5")
    assert result("report m.h5 -o page.html")["rows"] == {"train": 30}


def test_the_training_file_is_read_as_it_was(plant):
    Path("x.txt").write_text("".join(f"{a}|{b}|-9\n{b}|{a}|{c}\n" for a, b, c in plant[:60, :3]))
    write_csv("y.txt", plant[:, 3:])
    train(f"x.txt --labels y.txt --delimiter '|' --missing -9 --no-header {QUICK} -o m.h5")
    assert result("report m.h5 -o page.html")["rows"] == {"train": 102, "validation": 18}


def test_standard_streams_and_ranks_give_the_same_page(plant):
    train(f"- {QUICK} -o m.h5", stdin=Path("plant.csv").read_text())
    assert "no named file" in text(report("m.h5")["rows"])
    page = report("m.h5 plant.csv").source
    assert "Validation rows" in page
    assert run("report m.h5 plant.csv", ranks=2).stdout == page
    assert report("m.h5 -", stdin=Path("plant.csv").read_text()).figures[1] == "agreement"


def test_refusals_lose_nothing(plant):
    train(f"plant.csv {QUICK} -o m.h5")
    before = Path("plant.csv").read_bytes()
    refused("report m.h5 -o plant.csv", "would replace plant.csv")
    refused("report m.h5 -o m.h5", "would replace m.h5")
    refused("report m.h5 absent.csv -o page.html", "absent.csv")
    refused("report m.h5 --labels plant.csv -o page.html", "--labels", "data file")
    refused("report . -o page.html", "no best.h5")
    write_csv("new.csv", plant[:, :3], "a,b,c")
    refused("report m.h5 new.csv -o page.html", "no column 'y'")
    assert Path("plant.csv").read_bytes() == before and not Path("page.html").exists()


def pasted(page, device="auto"):
    """Runs the page's command in a shell. It leaves the hardware open."""
    script = f'marq() {{ "$MARQ" "$1" --device {device} "${{@:2}}"; }}\n{text(page["command"])}'
    subprocess.run(["bash", "-c", script], env={**os.environ, "MARQ": MARQ}, check=True)


@pytest.mark.parametrize(
    "options",
    [
        "--hidden 3,2 --activation relu --start xavier --iterations 4 --seed 9007199254740993",
        "--method br --iterations 3 --test plant.csv --ignore b --header",
        "--method adam --iterations 2 --dropout 0.1 --pretrain autoencoder:1 --validation 0.3",
        "--lags 2 --iterations 3 --regularization 0 --init start.h5",
    ],
)
def test_the_command_makes_the_model_again(plant, options):
    if "--init" in options:
        train("plant.csv --lags 2 --slope 2 --iterations 1 -o start.h5")
    train(f"plant.csv {options} -o m.h5")
    page, expected = report("m.h5"), weights("m.h5")
    assert "--damping-rule" not in text(page["command"])
    os.remove("m.h5")
    pasted(page, DEVICE)
    close(weights("m.h5"), expected, 0)


def test_users_text_stays_text():
    x, labels = clusters(60, 3)
    name = '-it\'s <a> "größe" $HOME\n.csv'
    write_csv(name, [[*row, HOSTILE[k]] for row, k in zip(x, labels)], ",".join(HOSTILE))
    for line in (["train", "--iterations=3"], ["som", "--map=3x3"]):
        made = [MARQ, *line, "--target", HOSTILE[2], "-o", "a&b\x01.h5", "--", name]
        subprocess.run(made, check=True)
        page = report("'a&b\x01.h5'")
        assert all(word in text(page.root.find("body/dl")) for word in HOSTILE)
        assert max(len(label.text or "") for label in page.root.iter("text")) < 50
        os.remove("a&b\x01.h5")
        pasted(page)
        assert Path("a&b\x01.h5").exists()
    assert [panel.heading for panel in page.panels("planes")] == HOSTILE[:2]


def test_a_search_by_its_folder_or_its_models(plant):
    write_csv("d.csv", np.c_[np.arange(120) // 4, plant], "g,a,b,c,y")
    options = "--hidden 2:4 --activation tanh --activation relu --iterations 5 --folds 3"
    found = search(f"d.csv {options} --group g --test 0.2 --ensemble 2 -o study")
    page = report("study/")
    assert page.source == report("study/best.h5").source
    assert run("predict study d.csv").stdout == run("predict study/best.h5 d.csv").stdout
    (panel,) = page.panels("search")
    results = {
        name: column("study/results.csv", name)
        for name in ("weights", "held_out_mean", "held_out_std", "train_mean")
    }
    order = np.argsort(results["weights"], kind="stable")
    close(panel.marks("mark")[0], results["weights"][order], SEEN)
    close(panel.marks("mark")[1], results["held_out_mean"][order], SEEN)
    close(panel.marks("hollow")[1], results["train_mean"][order], SEEN)
    close(
        panel.marks("spread")[1], (results["held_out_mean"] - results["held_out_std"])[order], SEEN
    )
    ranking = page.table("ranking")
    assert [row["hidden"] for row in ranking] == [
        c["settings"]["hidden"] for c in found["candidates"]
    ]
    assert len(classed(panel.element, "ring")) == 1 + (found["smallest"]["rank"] > 1)
    tested = np.array([row["final_set"] == "test" for row in table("study/folds.csv")])
    x, y = plant[tested, :3], plant[tested, 3]
    same_points(page.panels("agreement")[2], y, forward("study/best.h5", x)[:, 0])

    ensemble = report("study/ensemble.h5")
    mean = np.mean([forward_member(n, x) for n in (1, 2)], 0)
    same_points(ensemble.panels("agreement")[1], y, mean[:, 0])
    assert "history" not in ensemble.figures and "no learning curves" in ensemble.source

    shutil.copy("study/best.h5", "alone.h5")
    assert result("report alone.h5 -o page.html")["rows"] == {"given": 120}
    refused("report study -o study/folds.csv", "would replace")
    os.remove("study/folds.csv")
    assert result("report study -o page.html")["rows"] == {"given": 120}
    shutil.move("study", "first")
    pasted(ensemble, DEVICE)
    assert table("study/results.csv") == table("first/results.csv")
    assert Path("study/ensemble.h5").exists()


def forward_member(member, x):
    with h5py.File("study/ensemble.h5") as source, h5py.File("member.h5", "w") as copy:
        for name in ("layers", "input", "output"):
            source.copy(f"members/{member}/{name}", copy, name)
        copy.attrs["depth"] = source[f"members/{member}"].attrs["depth"]
    return forward("member.h5", x)


def test_a_search_of_many_candidates_keeps_its_best(plant):
    found = search("plant.csv --hidden 1:15,1:15 --hidden none --folds 2 --iterations 0 -o study")
    page = report("study")
    sizes, errors = page.panels("search")[0].marks("mark")
    assert 20 < len(sizes) <= 101 and "Of 226 candidates" in text(page["search"])
    close(errors.min(), found["best"]["held_out"]["mean"], SEEN)


def test_wild_rows_leave_the_page_sound(plant):
    train("plant.csv --hidden 3 --activation relu --iterations 3 -o m.h5")
    plant[:4] = [[1e308, -1e308, 1e308, 1], [0, 0, 0, -1e308], [1e200, 0, 0, 1e308], [np.nan] * 4]
    write_csv("wild.csv", plant, "a,b,c,y")
    page = report("m.h5 wild.csv")
    assert page.figures[1:] == ["agreement", "errors", "sensitivities"]
    assert "1 of 120" in text(page["rows"]) and "in no bar: 3" in text(page["errors"])


def test_a_search_of_maps(plant):
    search("plant.csv --map 2x2 --map 4x3 --folds 2 --iterations 2 -o study")
    page = report("study")
    assert page.figures == ["search", "map", "planes", "history"]
    order = np.argsort(column("study/results.csv", "weights"))
    expected = column("study/results.csv", "topographic_error_mean")[order]
    assert np.abs(page.panels("search")[1].marks("mark")[1] - expected).max() < SEEN
    shutil.move("study", "first")
    pasted(page)
    assert table("study/results.csv") == table("first/results.csv")


@pytest.mark.parametrize("grid", ["rectangular", "hexagonal"])
def test_a_map(plant, grid):
    run(f"som plant.csv --map 7x4 --grid {grid} --device {DEVICE} -o m.h5")
    other = regression(50, seed=1)
    write_csv("other.csv", other, "a,b,c,y")
    page, codes = report("m.h5 other.csv"), stored("m.h5", "map/codes")
    heights, hits, given = page.panels("map")
    close(heights.measured(7, 4), stored("m.h5", "map/u_matrix"), 0.015)
    assert (np.nan_to_num(hits.measured(7, 4)).round() == stored("m.h5", "map/hits")).all()
    winners = (((other[:, None] - codes) / stored("m.h5", "input/spread")) ** 2).sum(2).argmin(1)
    assert (
        np.nan_to_num(given.measured(7, 4)).round().ravel() == np.bincount(winners, minlength=28)
    ).all()
    for panel, values in zip(page.panels("planes"), codes.T, strict=True):
        close(panel.shades(7, 4).ravel(), (values - values.min()) / np.ptp(values), 0.015)
        ends = [number(text(label)) for label in classed(panel.element, "aside")]
        close(ends, [values.min(), values.max()], 1e-3)
    os.remove("m.h5")
    pasted(page)
    close(stored("m.h5", "map/codes"), codes, 0)


def test_a_large_map_is_a_picture(plant):
    run("som plant.csv --map 130x90 --grid hexagonal --iterations 0 -o m.h5")
    page, heights = report("m.h5"), stored("m.h5", "map/u_matrix")
    pixels = page.panels("map")[0].picture()
    assert pixels.shape == (90, 261) and not pixels[1::2, 0].any() and not pixels[::2, -1].any()
    close((pixels[:, 1::2] - 1) / 63, (heights - heights.min()) / np.ptp(heights), 0.01)
    assert len(page.source) < 100_000


@pytest.mark.parametrize("name", ["model-v1", "ensemble-v1", "series-v2", "map-v1"])
def test_models_of_earlier_releases(name):
    assert text(report(f"{ROOT}/tests/unit/fixtures/{name}.h5")["command"]).startswith("marq ")


def test_without_a_hash_the_recorded_scores_vouch_for_the_rows(plant):
    train(f"plant.csv {QUICK} -o m.h5")
    with h5py.File("m.h5", "r+") as file:
        del file["origin"]
    assert result("report m.h5 -o page.html")["rows"] == {"train": 102, "validation": 18}
    plant[7, 3] += 0.01
    write_csv("plant.csv", plant, "a,b,c,y")
    assert result("report m.h5 -o page.html")["rows"] == {}
