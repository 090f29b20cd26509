"""Kohonen maps in NumPy, from the definitions, and map files read without marq's help."""

import h5py
import numpy as np
from support import DEVICE, result


def som(line, **options):
    return result(f"som --device {DEVICE} {line}", **options)


class Map:
    def __init__(self, path):
        with h5py.File(path) as file:
            self.attrs = dict(file.attrs)
            self.spread = file["input/spread"][()]
            self.parts = {name: array[()] for name, array in file["map"].items()}
        self.codes = self.parts["codes"]
        self.width, self.height = self.attrs["width"], self.attrs["height"]

    def grid_distances(self):
        """Between all pairs of nodes: on a torus, the least over the nine copies of the plane."""
        hexagonal = self.attrs["grid"] == b"hexagonal"
        line = np.sqrt(0.75) if hexagonal else 1
        y, x = np.divmod(np.arange(self.width * self.height), self.width)
        places = x + 0.5 * hexagonal * (y % 2) + 1j * line * y
        turns = [-1, 0, 1] if self.attrs["topology"] == b"toroidal" else [0]
        copies = [a * self.width + 1j * b * line * self.height for a in turns for b in turns]
        return np.min([abs(places[:, None] - places + copy) for copy in copies], 0)

    def touching(self):
        distances = self.grid_distances()
        return (distances > 0) & (distances < 1.5)

    def distances(self, rows):
        return np.sqrt(np.nansum(((rows[:, None] - self.codes) / self.spread) ** 2, 2))

    def errors(self, rows):
        distances = self.distances(rows)
        first, second = np.argsort(distances, 1, kind="stable").T[:2]
        return distances.min(1).mean(), 1 - self.touching()[first, second].mean()

    def pulls(self, radius, bubble):
        distances = self.grid_distances()
        return 1.0 * (distances <= radius) if bubble else np.exp(-0.5 * (distances / radius) ** 2)

    def train_batch(self, rows, radii, bubble=False):
        for radius in radii:
            pulls = self.pulls(radius, bubble)[:, self.distances(rows).argmin(1)]
            mass = pulls @ ~np.isnan(rows)
            np.divide(pulls @ np.nan_to_num(rows), mass, self.codes, where=mass > 0)

    def train_online(self, rows, radii, rates, bubble=False):
        for row, radius, rate in zip(rows, radii, rates):
            pull = rate * self.pulls(radius, bubble)[self.distances(row[None]).argmin()]
            self.codes += pull[:, None] * np.nan_to_num(row - self.codes)


def codes(line, **options):
    som(f"{line} -o codes.h5", **options)
    return Map("codes.h5").codes
