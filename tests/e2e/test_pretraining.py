"""--pretrain, stacks of hidden layers, and their features."""

import numpy as np
import pytest
from support import (
    DEVICE,
    activate,
    close,
    different,
    layers,
    predict,
    predicted,
    refused,
    result,
    run,
    stored,
    strict_json,
    trace,
    train,
    weights,
    write_csv,
)

ALONE = "--target none --precision float64"


@pytest.fixture
def factors():
    """factors.csv has the columns x0 to x7, which two factors explain; returns its cells."""
    random = np.random.default_rng(0)
    cells = random.normal(size=(200, 2)) @ random.normal(size=(2, 8))
    cells += 0.1 * random.normal(size=cells.shape)
    write_csv("factors.csv", cells, ",".join(f"x{i}" for i in range(8)))
    return cells


def test_a_linear_autoencoder_finds_the_principal_components(factors):
    line = f"factors.csv {ALONE} --hidden 2 --activation linear --pretrain autoencoder:300"
    (lesson,) = train(f"{line} -o stack.h5")["pretraining"]
    _, sizes, axes = np.linalg.svd((factors - factors.mean(0)) / factors.std(0))
    close(lesson["error"], (sizes[2:] ** 2).sum() / factors.size, 1e-3)
    matrix = layers("stack.h5")[0]["weights"]
    close(matrix.T @ matrix, axes[:2].T @ axes[:2], 1e-2)


@pytest.mark.parametrize("stages", ["cd:3", "autoencoder:3", "cd:3,autoencoder:3"])
def test_every_bounded_activation_gets_the_same_features(factors, stages):
    def features(options):
        train(f"factors.csv {ALONE} --hidden 5,4,3 --pretrain {stages} {options} -o stack.h5")
        return predicted("stack.h5 factors.csv")

    chances = features("--activation logistic")
    close(features("--activation tanh --slope 0.6 --amplitude 1.7"), 1.7 * (2 * chances - 1))
    close(features("--activation logistic,tanh,bipolar --slope 3"), 2 * chances - 1)


@pytest.mark.parametrize("scale", ["zscore", "minmax", "none"])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_autoencoder_starts_where_the_machines_ended(factors, scale, activation):
    """Gaussian units, units of -1 and 1, and units of 0 and 1."""
    cells = factors if scale == "zscore" else factors > 0
    write_csv("cells.csv", cells.astype(float))
    line = f"cells.csv {ALONE} --hidden 12,12 --scale {scale} --activation {activation}"
    _, _, unfolded = train(f"{line} --pretrain cd:150,autoencoder:1 --autoencoder-rate 1e-99")[
        "pretraining"
    ]
    variance = cells.var(0).mean() if scale == "none" else 1
    assert unfolded["error"] < (0.35 if activation == "tanh" else 1) * variance


@pytest.mark.parametrize("stages", ["cd:1 --cd-rate", "autoencoder:1 --autoencoder-rate"])
def test_pretraining_goes_on_from_a_given_model(factors, stages):
    network = "--hidden 4,4,3 --activation tanh,relu,logistic --slope 2"
    train(f"factors.csv {network} --iterations 3 -o first.h5")
    train(f"factors.csv --init first.h5 --iterations 0 --pretrain {stages} 1e-99 -o second.h5")
    close(weights("second.h5"), weights("first.h5"), 1e-13)


@pytest.mark.parametrize("method", ["lm", "rprop", "sgd"])
def test_any_method_follows_and_the_time_counts(factors, method):
    line = f"factors.csv --hidden 6,4 --method {method} --iterations 30"
    report = train(f"{line} --pretrain cd:3,autoencoder:2 --trace trace.csv -o model.h5")
    lessons = [(at["stage"], at.get("layer"), at["epochs"]) for at in report["pretraining"]]
    assert lessons == [("cd", 1, 3), ("cd", 2, 3), ("autoencoder", None, 2)]
    seconds = sum(lesson["seconds"] for lesson in report["pretraining"])
    assert 0 < seconds <= trace("trace.csv")["seconds"][0] < report["train_seconds"]
    assert report["train"]["r2"] > 0.8
    train(f"{line} -o plain.h5")
    different(weights("model.h5"), weights("plain.h5"))


def test_held_out_rows_are_not_seen(factors):
    """The first row whose change leaves the scaling alone is a held-out one."""
    line = "rows.csv --hidden 3 --pretrain cd:2,autoencoder:2 --iterations 0 --test 0.5 -o model.h5"
    found = {}
    for row in [None, *range(6)]:
        write_csv("rows.csv", factors + (np.arange(200) == row)[:, None])
        train(line)
        found.setdefault(stored("model.h5", "input/centre").tobytes(), []).append(
            weights("model.h5")
        )
    unseen = next(iter(found.values()))
    assert len(unseen) > 1 and all(np.array_equal(each, unseen[0]) for each in unseen)


def test_a_stack_is_saved_inspected_and_given_a_target(factors):
    kinds = np.where(factors[:, 0] > 0, "high", "low")
    write_csv("bare.csv", np.c_[factors[:, 1:4], kinds], "a,b,c,kind")
    report = train("bare.csv --target none --hidden 6,3 --pretrain cd:4 --trace t.csv -o stack.h5")
    assert (report["task"], report["method"], report["iterations"]) == ("features", None, 8)
    assert list(trace("t.csv")["iteration"]) == list(range(9))
    assert result("inspect stack.h5")["targets"] == []
    assert "5-6-3" in run("inspect stack.h5").stdout
    assert predict("stack.h5 bare.csv")[0] == ["feature_1", "feature_2", "feature_3"]
    refused("eval stack.h5 bare.csv", "only hidden layers")

    # Other rows, in other columns, and only one of the categories.
    high = np.c_[kinds, factors[:, [5, 3, 2, 1, 4]]][kinds == "high"]
    write_csv("labelled.csv", high, "kind,spare,c,b,a,y")
    train("labelled.csv --init stack.h5 --iterations 0 -o start.h5")
    close(predicted("start.h5 bare.csv --layer 2"), predicted("stack.h5 bare.csv"), 0)
    assert train("labelled.csv --init stack.h5 --method adam")["train"]["r2"] > 0.9
    train("bare.csv --init stack.h5 --target none --pretrain autoencoder:2 -o more.h5")
    different(weights("more.h5"), weights("stack.h5"))
    refused("train bare.csv --init stack.h5", "takes 'kind' as an input", "target")
    refused("train labelled.csv --init stack.h5 --hidden 6", "contradicts")


def test_any_hidden_layer_can_be_predicted(factors):
    train("factors.csv --hidden 5,3 --activation relu,tanh --iterations 3 -o model.h5")
    values = (factors[:, :-1] - stored("model.h5", "input/centre")) / stored(
        "model.h5", "input/spread"
    )
    for number, layer in enumerate(layers("model.h5")[:-1], 1):
        values = activate(layer, values @ layer["weights"].T + layer["bias"])
        close(predicted(f"model.h5 factors.csv --layer {number} --device {DEVICE}"), values, 1e-12)
    refused("predict model.h5 factors.csv --layer 3", "has 2 hidden layers")


@pytest.mark.parametrize("stage", ["cd", "autoencoder"])
def test_divergence_names_the_stages_rate(factors, stage):
    line = f"factors.csv --hidden 5 --pretrain {stage}:9 --{stage}-rate 1e4 --json -o model.h5"
    done = run(f"train --device {DEVICE} {line}", status=1)
    assert f"lower --{stage}-rate" in done.stderr.splitlines()[-1]
    assert strict_json(done.stdout)["stop"] == "diverged"
    assert np.abs(weights("model.h5")).max() < 10


def test_the_time_limit_covers_pretraining(factors):
    line = "factors.csv --pretrain cd:1000000000 --time-limit 0.01 --method br -o model.h5"
    done = run(f"train --device {DEVICE} {line} --json")
    assert "output layer is untrained" in done.stderr
    assert result("inspect model.h5")["result"]["stop"] == "time"


@pytest.mark.parametrize(
    "line, words",
    [
        *[
            (f"train --pretrain {text}", ["such as cd:20"])
            for text in ("cd", "cd:2,", "autoencoder:1,cd:1")
        ],
        ("train --pretrain cd:1 --autoencoder-rate 1", ["needs --pretrain", "autoencoder:"]),
        ("train --pretrain cd:1 --cd-steps 1001", ["at most 1000"]),
        ("train --pretrain cd:1 --target none --rate 1", ["--rate needs a target"]),
        ("train --pretrain cd:1 --target none --hidden none", ["hidden layer"]),
        ("search --pretrain cd:1 --target none", ["--target none is for train"]),
    ],
)
def test_refusals(factors, line, words):
    refused(f"{line} factors.csv", *words)
