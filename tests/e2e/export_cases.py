"""Models of every kind to export. Each function makes m.h5 and d.csv, and returns the raw rows
that an export takes for the last rows of that file."""

import csv
import os

import numpy as np
from support import clusters, regression, train, write_csv
from test_ensembles import make_ensemble

BRIEF = "--iterations 4 --validation 0 -o m.h5"
HOSTILE = [
    "*/ int x; /*",
    "</script>",
    "größe",
    "why??/",
    "back\\",
    "two\nlines",
    "form\ffeed",
    "\"double\" and 'single'",
    "$omp & %s %n @end net_ REAL",
    "turn\u202e\u2028\x85\x1b",
    "温" * 300,
]


def with_gaps(table, columns):
    table = table.copy()
    for column in columns:
        table[3 + column :: 7, column] = np.nan
    return table


def ensemble(options):
    make_ensemble(options)
    os.rename("all.h5", "m.h5")


def every_activation():
    table = with_gaps(regression(60), [0, 2])
    write_csv("d.csv", table, "a,b,c,y")
    layers = "--hidden 9,5,6,7,3 --activation relu,tanh,logistic,bipolar,linear"
    shape = "--output-activation tanh --slope 0.7 --amplitude 1.7"
    train(f"d.csv --target b,y {layers} {shape} {BRIEF}")
    return table[:, [0, 2]]


def labelled(classes):
    """A category with missing cells, two numbers, and a category that training found whole."""
    x, labels = clusters(60, classes)
    x = with_gaps(x, [0])
    first, last = np.arange(60) % 4, np.arange(60) // 2 % 3
    cells = np.c_[np.array(["", "a", "b", "c"])[first], x, np.array(list("pqr"))[last]]
    table = np.c_[cells, np.array(list("wxyz"))[labels]]
    write_csv("whole.csv", table, "first,u,v,last,kind")
    table[5::9, 3] = ""
    write_csv("d.csv", table, "first,u,v,last,kind")
    rows = np.c_[first, x, last]
    rows[5::9, 3] = rows[::8, 0] = np.nan
    return rows


def softmax():
    rows = labelled(4)
    train(f"whole.csv --hidden 5 {BRIEF}")
    return rows


def scores():
    rows = labelled(3)
    train(f"whole.csv --hidden none --output-activation bipolar --loss squared {BRIEF}")
    return rows


def ensemble_of_two_classes():
    rows = labelled(2)
    ensemble("whole.csv")
    return rows


def ensemble_far_from_zero():
    table = with_gaps(regression(60) + [0, 0, 0, 1e4], [1])
    write_csv("d.csv", table, "a,b,c,y")
    ensemble("d.csv --target c,y")
    return table[:, :2]


def window(inputs, targets, input_lags, target_lags):
    depth = max(input_lags + target_lags)
    lagged = [(inputs, lag) for lag in input_lags] + [(targets, lag) for lag in target_lags]
    return np.column_stack([table[depth - lag : len(table) - lag] for table, lag in lagged])


def series():
    table = regression(60)
    write_csv("d.csv", table, "a,b,c,y")
    train(f"d.csv --target c,y --lags 1,3 --input-lags 0,2 --hidden 4 {BRIEF}")
    return window(table[:, :2], table[:, 2:], [0, 2], [1, 3])


def series_of_classes(classes=2):
    random = np.random.default_rng(0)
    x, labels = random.normal(size=60), random.integers(classes, size=60)
    write_csv("d.csv", zip(x, np.array(list("fgh"))[labels], strict=True), "x,state")
    train(f"d.csv --lags 2 --hidden 3 {BRIEF}")
    return window(x, labels, [0, 1, 2], [1, 2])


def series_of_three_classes():
    return series_of_classes(3)


def stack():
    table = regression(60)
    write_csv("d.csv", table, "a,b,c,y")
    train("d.csv --target none --pretrain autoencoder:2 --hidden 6,3 -o m.h5")
    return table


def hostile():
    """The names are those of columns, of the first input's categories, and of the classes."""
    names, count = sorted(HOSTILE, key=str.encode), len(HOSTILE)
    rows = np.random.default_rng(0).normal(size=(6 * count, count))
    rows[:, 0] = np.arange(len(rows)) % count
    with open("d.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*HOSTILE, "kind"])
        for n, row in enumerate(rows.tolist()):
            writer.writerow([names[n % count], *row[1:], names[n // 6]])
    train(f"d.csv --header --hidden 2 {BRIEF}")
    return rows


CASES = [
    every_activation,
    softmax,
    scores,
    ensemble_of_two_classes,
    ensemble_far_from_zero,
    series,
    series_of_classes,
    series_of_three_classes,
    stack,
]
