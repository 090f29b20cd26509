"""br, cg, scg, rprop and quickprop, against their definitions written out in NumPy."""

import csv

import numpy as np
import pytest
from support import (
    DEVICE,
    close,
    clusters,
    different,
    fitted,
    layers,
    refused,
    regression,
    result,
    run,
    stored,
    strict_json,
    trace,
    train,
    weights,
    write_csv,
    write_h5,
)

GRADIENT_METHODS = ["cg", "scg", "rprop", "quickprop"]
METHODS = ["br", *GRADIENT_METHODS]
PLAIN = "plant.csv --hidden 4 --validation 0 --regularization 0"


class Objective:
    """The mean squared error of a model's tanh network on its scaled rows."""

    def __init__(self, path, table):
        self.shapes = [(len(at["bias"]), at["weights"].shape[1] + 1) for at in layers(path)]
        self.start = weights(path)
        self.x = (table[:, :-1] - stored(path, "input/centre")) / stored(path, "input/spread")
        self.y = (table[:, -1] - stored(path, "output/centre")) / stored(path, "output/spread")

    def outputs(self, w):
        values = self.x
        for depth, (outputs, inputs) in enumerate(self.shapes):
            matrix, w = w[: outputs * inputs].reshape(outputs, inputs), w[outputs * inputs :]
            values = (np.tanh(values) if depth else values) @ matrix[:, :-1].T + matrix[:, -1]
        return values[:, 0]

    def jacobian(self, w):
        """By complex steps, which are exact to rounding."""
        return np.array([self.outputs(w + 1e-30j * e).imag * 1e30 for e in np.eye(len(w))]).T

    def loss(self, w):
        return np.mean((self.outputs(w) - self.y) ** 2)

    def slope(self, w):
        return 2 * (self.outputs(w) - self.y) @ self.jacobian(w) / len(self.y)


@pytest.fixture
def objective(plant):
    train(f"{PLAIN} --iterations 0 -o start.h5")
    return Objective("start.h5", plant)


def rprop(objective):
    w = objective.start.copy()
    sizes, last_slope, moves = np.full(len(w), 0.1), np.zeros(len(w)), np.zeros(len(w))
    while True:
        yield w.copy()
        for i, slope in enumerate(objective.slope(w)):
            if slope * last_slope[i] < 0:
                sizes[i] *= 0.5
                w[i] -= moves[i]
                last_slope[i] = 0
                continue
            if slope * last_slope[i] > 0:
                sizes[i] = min(1.2 * sizes[i], 50)
            moves[i] = -np.sign(slope) * sizes[i]
            w[i] += moves[i]
            last_slope[i] = slope


def quickprop(objective):
    w = objective.start
    rates = np.concatenate([np.full(m * n, 0.2 / n) for m, n in objective.shapes])
    last_slope, step = objective.slope(w), -rates * objective.slope(w)
    while True:
        yield w
        w = w + step
        slope = objective.slope(w)
        onward = slope * step < 0
        secant = np.clip(slope / (last_slope - slope), -1.75, 1.75)
        has_minimum = (slope - last_slope) * step > 0
        factor = np.where(has_minimum, secant, np.where(onward, 1.75, -1.75))
        last_slope, step = slope, factor * step - onward * rates * slope


def scg(objective):
    """In Møller's symbols."""
    w = objective.start
    p = r = -objective.slope(w)
    lam, lam_bar, success, k, delta = 5e-7, 0, True, 0, 0
    while True:
        if success:
            yield w
            sigma = 5e-5 / np.linalg.norm(p)
            delta = p @ (objective.slope(w + sigma * p) + r) / sigma
        size = p @ p
        delta += (lam - lam_bar) * size
        if delta <= 0:
            lam, delta = 2 * (lam - delta / size), lam * size - delta
        mu = p @ r
        moved = w + mu / delta * p
        comparison = 2 * delta * (objective.loss(w) - objective.loss(moved)) / mu**2
        success = comparison >= 0
        lam_bar = 0 if success else lam
        if success:
            k, w, old, r = k + 1, moved, r, -objective.slope(moved)
            p = r + (k % len(w) != 0) * (r @ r - r @ old) / mu * p
        if comparison >= 0.75:
            lam /= 4
        if comparison < 0.25:
            lam += delta * (1 - comparison) / size


@pytest.mark.parametrize(("rule", "steps"), [(rprop, 30), (quickprop, 12), (scg, 8)])
def test_rules_follow_their_definitions(objective, rule, steps):
    line = f"{PLAIN} --method {rule.__name__} --iterations {steps} --trace t.csv -o m.h5"
    report = train(line)
    path = [w for _, w in zip(range(steps + 1), rule(objective), strict=False)]
    losses = [objective.loss(w) for w in path]
    close(trace("t.csv")["loss"], losses, 1e-7)
    assert report["best_iteration"] == np.argmin(losses)
    close(weights("m.h5"), path[report["best_iteration"]], 1e-7)


@pytest.mark.parametrize("conjugacy", ["polak-ribiere", "fletcher-reeves"])
def test_cg_minimises_along_conjugate_directions(objective, conjugacy):
    w, slope = objective.start, objective.slope(objective.start)
    direction = -slope
    for steps in range(1, 7):
        moved = fitted(f"{PLAIN} --method cg --conjugacy {conjugacy} --iterations {steps}")
        length = (moved - w) @ direction / (direction @ direction)
        close(moved - w, length * direction)
        before, after = (objective.slope(w + f * length * direction) for f in (0.975, 1.025))
        assert before @ direction < 0 < after @ direction
        w, last, slope = moved, slope, objective.slope(moved)
        change = slope - last if conjugacy == "polak-ribiere" else slope
        direction = slope @ change / (last @ last) * direction - slope


@pytest.mark.parametrize("method", GRADIENT_METHODS)
def test_the_minimum_is_that_of_lm(plant, method):
    """Without a hidden layer there is only one, and the decay moves it."""
    line = "plant.csv --hidden none --validation 0 --regularization 5000"
    train(f"{line} --method {method} --iterations 500 --trace t.csv")
    expected = train(f"{line} --trace lm.csv")
    close(trace("t.csv")["loss"][-1], trace("lm.csv")["loss"][-1], 1e-6)
    different(expected["train"]["loss"], train(f"{line} --regularization 0")["train"]["loss"])


@pytest.mark.parametrize("method", ["cg", "scg"])
def test_converged_runs_end(plant, method):
    report = train(f"plant.csv --hidden none --validation 0 --method {method} --min-gradient 0")
    assert report["stop"] == "converged"
    assert report["trials"] < 500


def evidence(path, table):
    """At the weights that br kept: gamma, the next decay, and the logarithm of the evidence."""
    objective, history = Objective(path, table), stored(path, "history/decay")
    decay = history[result(f"inspect {path}")["result"]["best_iteration"]]
    w, rows = objective.start, len(table)
    curvatures = np.linalg.svd(objective.jacobian(w), compute_uv=False) ** 2
    gamma, loss = np.sum(curvatures / (curvatures + decay)), rows * objective.loss(w)
    surprise = rows * np.log(loss + decay * w @ w) + np.log1p(curvatures / decay).sum()
    return gamma, min(gamma / (w @ w) * loss / (rows - gamma), 1.2 * decay), -surprise / 2


@pytest.mark.parametrize("solver", ["normal", "dual"])
def test_br_reestimates_its_decay_and_keeps_the_most_evidence(plant, solver):
    line = f"plant.csv --hidden 8 --method br --solver {solver}"
    report = train(f"{line} -o m.h5 --trace t.csv")
    assert (report["stop"], report["validation"]["rows"]) == ("evidence", 0)
    gamma, decay, most = evidence("m.h5", plant)
    following = report["best_iteration"] + 1
    assert report["iterations"] == following + 50
    close(report["gamma"], gamma)
    close(trace("t.csv")["decay"][following], decay)
    assert report["gamma"] == trace("t.csv")["gamma"][following]
    close(stored("m.h5", "history/gamma"), trace("t.csv")["gamma"])
    assert "effective weights" in run("inspect m.h5").stdout
    for iterations in (following // 4, following // 2):
        train(f"{line} --iterations {iterations} -o earlier.h5")
        assert evidence("earlier.h5", plant)[2] < most


def test_br_holds_beta_at_one_for_classes():
    x, labels = clusters(90, 3)
    labels[::5] = np.roll(labels, 30)[::5]
    write_csv("c.csv", np.c_[x, labels])
    report = train("c.csv --task classify --method br --hidden none -o m.h5")
    w = weights("m.h5")
    close(stored("m.h5", "history/decay")[report["best_iteration"] + 1], report["gamma"] / (w @ w))
    assert report["train"]["accuracy"] > 0.75


def test_br_learns_parity_and_exact_functions_and_from_few_rows():
    bits = np.array([[n >> b & 1 for b in range(4)] for n in range(16)] * 4)
    write_csv("parity.csv", np.c_[bits, bits.sum(1) % 2])
    assert train("parity.csv --method br --iterations 200")["train"]["rmse"] < 1e-3
    write_csv("exact.csv", regression(300, noise=0))
    assert train("exact.csv --method br --iterations 200 --test 0.2")["test"]["r2"] > 0.9999
    write_csv("few.csv", regression(60))
    write_csv("more.csv", regression(200, seed=1))
    report = train("few.csv --method br --hidden 40 --iterations 200 --test more.csv")
    assert report["solver"] == "dual"
    assert report["gamma"] <= 60
    assert report["test"]["r2"] > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_target_units_row_weights_and_missing_targets(method):
    table, counts = regression(60), np.arange(60) % 3
    line = f"--hidden 3 --validation 0 --iterations 5 --method {method}"
    write_csv("repeated.csv", np.repeat(table, counts, axis=0))
    expected = fitted(f"repeated.csv {line}")
    for factor in (1e-8, 1e8):
        rows = np.c_[counts, table * [1, 1, 1, factor]]
        write_csv("weighted.csv", np.r_[rows, [[0, 1, 2, 3, np.nan]]])
        close(fitted(f"weighted.csv --weights 1 {line}"), expected)


@pytest.mark.parametrize("method", [*METHODS, "br --solver iterative --memory 400K --hidden 40"])
def test_three_ranks_agree_to_rounding(method):
    table = regression(301)
    targets = np.c_[table[:, 3], table[:, 0] * table[:, 1]]
    targets[::13, 0] = np.nan
    write_h5("data.h5", inputs=table[:, :3], targets=targets)
    if DEVICE == "gpu":
        method = method.split(" --memory")[0]
    line = f"data.h5 --hidden 4 --iterations 5 --threads 1 --method {method}"
    close(fitted(line, ranks=3), fitted(line))


def test_methods_chain(plant):
    first = train("plant.csv --hidden 5 --method cg --validation 0 --iterations 10 -o m.h5")
    for method in ("rprop", "br", "lm"):
        line = f"plant.csv --init m.h5 --method {method} --validation 0 --iterations 30"
        then = train(f"{line} -o m.h5 --trace t.csv")
        close(trace("t.csv")["loss"][0], first["train"]["loss"])
        assert then["method"] == method
        first = then
    assert first["train"]["r2"] > 0.98


def test_divergence_fails_and_keeps_the_best_model(plant):
    good = train("plant.csv --hidden 4 --iterations 5 -o m.h5")
    line = "plant.csv --init m.h5 --method quickprop --rate 1e6 -o kept.h5"
    done = run(f"train --device {DEVICE} {line} --json --quiet", status=1)
    assert "lower --rate" in done.stderr
    report = strict_json(done.stdout)
    assert report["stop"] == "diverged"
    assert report["validation"]["loss"] <= good["validation"]["loss"]
    close(weights("kept.h5"), weights("m.h5"))


@pytest.mark.parametrize(
    "options",
    ["lm --rate 1", "cg --solver dual", "scg --conjugacy fletcher-reeves", "br --regularization 1"],
)
def test_options_of_other_methods_are_refused(plant, options):
    method, name, _ = options.split()
    for command in ("train", "search"):
        refused(f"{command} plant.csv --method {options}", name, f"not for {method}")


SEARCH = f"search plant.csv --device {DEVICE} --hidden 3 --folds 2"


def test_a_search_gives_each_method_its_own_defaults(plant):
    methods = " ".join(f"--method {method}" for method in ["br", "lm", "quickprop"])
    report = result(f"{SEARCH} {methods} --rate 0.5 --rate 1e9 -o study")
    found = {(c["settings"]["method"], c["settings"]["rate"]): c for c in report["candidates"]}
    assert len(report["candidates"]) == 4
    assert found["quickprop", 1e9]["status"] == "failed"
    assert found["quickprop", 0.5]["settings"]["iterations"] > 1000
    assert found["lm", None]["settings"]["iterations"] == 1000
    for method in ("br", "lm"):
        alone = result(f"{SEARCH} --method {method}")["best"]
        assert found[method, None]["held_out"] == alone["held_out"]
    with open("study/scores.csv") as file:
        rows = [int(row["validation_rows"]) for row in csv.DictReader(file)]
    assert rows == [0, 0] + [9] * 6
    validates = report["model"]["method"] != "br"
    assert report["model"]["validation"]["rows"] == 18 * validates
    refused(f"{SEARCH} {methods} --rate 0.5 --rate 1e9 --iterations 1000 -o study --resume", "--it")


def test_br_takes_the_deepest_network(plant):
    """On a GPU, its plan and the trace's tiles together need more shared memory than usual."""
    hidden = ",".join(["2"] * 127)
    train(f"plant.csv --method br --hidden {hidden} --solver normal --iterations 1 --trace t.csv")
    assert 0 < trace("t.csv")["gamma"][-1] < 120
