"""FANN's trainer in float64, through ctypes."""

from __future__ import annotations

import ctypes
import ctypes.util
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LINEAR, TANH, RPROP = 0, 5, 2


def open_fann(widths: Sequence[int]) -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    """The library, and a network with tanh layers and linear outputs."""
    path = ctypes.util.find_library("doublefann")
    if not path:
        raise RuntimeError("it needs libdoublefann")
    library = ctypes.CDLL(path)
    library.fann_create_standard_array.restype = ctypes.c_void_p
    shape = (ctypes.c_uint * len(widths))(*widths)
    network = ctypes.c_void_p(library.fann_create_standard_array(len(widths), shape))
    library.fann_set_activation_function_hidden(network, TANH)
    library.fann_set_activation_function_output(network, LINEAR)
    library.fann_set_training_algorithm(network, RPROP)
    return library, network


def training_rows(
    library: ctypes.CDLL, x: NDArray[np.float64], y: NDArray[np.float64]
) -> ctypes.c_void_p:
    library.fann_create_train.restype = ctypes.c_void_p
    rows = ctypes.c_void_p(library.fann_create_train(len(x), x.shape[1], y.shape[1]))
    # Words 5 and 6 of struct fann_train_data point to the rows, which lie end to end.
    words = ctypes.cast(rows, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))
    for word, array in enumerate((x, y), 5):
        ctypes.memmove(words[word][0], array.tobytes(), array.nbytes)
    return rows
