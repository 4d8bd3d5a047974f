"""The small multilayer perceptrons of nucleus detection.

"seed" discards weak seeds, "local" scores an outline on its own, and "context" scores it among
the image's other nuclei. "component" scores a thresholded region that no outline fits.
benchmarks/fit_nuclei.py fits their weights.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from ...runtime.compilation import Array

WEIGHTS_FILE = "weights.npz"

_MAX_LOG_ODDS = 20.0  # keeps a probability strictly between 0 and 1


@cache
def load_weights() -> dict[str, Array]:
    """Return each layer's float32 matrix, by ``f"{stage}_{index}"``; its last row is a bias."""
    with files(__package__).joinpath(WEIGHTS_FILE).open("rb") as file, np.load(file) as archive:
        return dict(archive)


def run_perceptron(stage: str, features: Array) -> Array:
    """Return the (n, outputs) predictions for (n, F) `features`; hidden units are rectified."""
    *hidden_layers, output_layer = (
        matrix for name, matrix in sorted(load_weights().items()) if name.startswith(stage)
    )
    for matrix in hidden_layers:
        features = features @ matrix[:-1]
        features += matrix[-1]
        np.maximum(features, 0, out=features)
    return features @ output_layer[:-1] + output_layer[-1]


def compute_probabilities(log_odds: Array) -> Array:
    """Return the logistic function of `log_odds`, as float64."""
    return 1 / (1 + np.exp(-log_odds.astype(float).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)))
