"""Accuracy with default settings on public data, in the folder that MARQ_DATA names."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from support import SLOW, result, slow, train

pytestmark = pytest.mark.skipif("MARQ_DATA" not in os.environ, reason="MARQ_DATA is not set")
DATA = shlex.quote(str(Path(os.environ.get("MARQ_DATA", "")).resolve()))
SEEDS = 5 if SLOW else 1


def held_out_scores(line, seeds):
    return [train(f"{line} --test 0.2 --seed {seed}")["test"] for seed in range(seeds)]


def held_out(line, figure, seeds):
    return [scores[figure] for scores in held_out_scores(line, seeds)]


def test_magic():
    assert np.median(held_out(f"{DATA}/magic04.data --hidden 25", "accuracy", 5)) >= 0.87


def test_kin8nm():
    assert np.median(held_out(f"{DATA}/kin8nm.txt --hidden 20,20", "rmse", 5)) <= 0.068


def test_breast_cancer():
    """An overfitted network is wrong only a little more often, but sure of its mistakes."""
    line = f"{DATA}/wdbc.data --target 2 --ignore 1"
    scores = held_out_scores(line, 10)
    plain = held_out(f"{line} --regularization 0 --validation 0 --device cpu", "loss", 10)
    assert np.mean([each["accuracy"] for each in scores]) >= 0.96
    assert np.mean([each["loss"] for each in scores]) < np.mean(plain) / 2


def test_ripley():
    accuracies = []
    for seed in range(5):
        train(f"{DATA}/synth.tr --task classify --seed {seed} -o model.h5")
        accuracies.append(result(f"eval model.h5 {DATA}/synth.te")["accuracy"])
    assert np.median(accuracies) >= 0.9


@pytest.mark.parametrize(
    "method", [pytest.param("br", marks=slow), "cg", "scg", "rprop", "quickprop"]
)
def test_magic_with_each_method(method):
    assert min(held_out(f"{DATA}/magic04.data --method {method}", "accuracy", SEEDS)) >= 0.857


def test_airfoil():
    line = f"{DATA}/airfoil_self_noise.dat --method br --hidden 20,20"
    assert np.median(held_out(line, "rmse", SEEDS)) <= 1.5


MNIST = (
    f"{DATA}/mnist/train-images-idx3-ubyte.gz --labels {DATA}/mnist/train-labels-idx1-ubyte.gz "
    f"--test {DATA}/mnist/t10k-images-idx3-ubyte.gz "
    f"--test-labels {DATA}/mnist/t10k-labels-idx1-ubyte.gz "
    "--hidden 800,800 --validation 0 --device gpu"
)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "recipe, most_wrong",
    [
        ("--method adam --activation relu --batch 500 --iterations 30", 0.016),
        ("--method sgd --batch 500 --pretrain cd:20,autoencoder:20", 0.0205),
        ("--method lm --iterations 1", 0.2),
    ],
)
def test_mnist(recipe, most_wrong):
    assert 1 - train(f"{MNIST} {recipe}")["test"]["accuracy"] <= most_wrong
