"""Cross-validate the `nuclei` preset and fit its perceptrons. It needs the extra `deep`.

Each labeled image is held out together with its disturbed copies. The held-out figures come from
`segment` itself, with the weights of the other folds. It takes about 15 minutes on one core.
"""

import argparse
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
from nuclei_samples import FOLD_COUNT, disturb_sample, read_samples, render_section
from nuclei_simulation import simulate_empty_sample, simulate_sample
from nuclei_training import collect_examples, fit_weights, use_weights
from quality_nuclei import print_scores

from napari_basins.core.grouping.nuclei import candidates, components, forest, perceptron, scoring

COPY_COUNTS = {
    "nuclei_dsb2018": 5,
    "bbbc007_cells": 2,
    "monuseg_nuclei": 14,
    "histology_dsb2018": 10,
}  # of each image
DEFAULT_COPY_COUNT = 9
SIMULATION_COUNTS = {2: 340, 3: 80}  # by the number of axes
EMPTY_COUNT = 150
# Those of one group have different numbers of axes or stains, and share a fit to save time.
HELD_OUT_DATASETS = [
    ("nuclei_dsb2018",),
    ("histology_dsb2018", "nuclei3d_plantseg"),
    ("monuseg_nuclei", "bbbc007_cells", "nuclei3d_cells3d"),
]

# The alternatives to each constant that `--sweep` scores.
SWEEPS = [
    (candidates, "MIN_SEED_LOG_ODDS", (-2.5, -4.5)),
    (components, "MIN_FRAGMENT_PROBABILITY", (0.15, 0.5)),
    (components, "MIN_COMPONENT_PROBABILITY", (0.35, 0.65)),
    (forest, "SCORE_THRESHOLD", (0.4, 0.6)),
    (forest, "COVERAGE_WEIGHT", (0.1, 0.3)),
    (scoring, "MAX_PENETRATION", (0.25, 0.5)),
]


def build_training_set(samples):
    """Return `samples`, their disturbed copies, and simulated fields."""
    rng = np.random.default_rng(0)
    training_set = list(samples)
    for sample in samples:
        others = [s for s in samples if s.fold == sample.fold and s.dataset == "nuclei_dsb2018"]
        copy_count = COPY_COUNTS.get(sample.dataset, DEFAULT_COPY_COUNT)
        training_set += [disturb_sample(sample, others, rng) for _ in range(copy_count)]
        if sample.polarity == "bright" and sample.truth.ndim == 2:
            training_set.append(render_section(sample, rng))
    for ndim, count in SIMULATION_COUNTS.items():
        training_set += [simulate_sample(index, ndim, rng) for index in range(count)]
    return training_set + [simulate_empty_sample(index, rng) for index in range(EMPTY_COUNT)]


def load_examples(data, cache_path):
    """Return the labeled images and their training examples, from the cache if that exists."""
    if cache_path and cache_path.exists():
        with cache_path.open("rb") as file:
            return pickle.load(file)
    samples = read_samples(data)
    rng = np.random.default_rng(0)
    examples = [e for sample in build_training_set(samples) for e in collect_examples(sample, rng)]
    if cache_path:
        with cache_path.open("wb") as file:
            pickle.dump((samples, examples), file, protocol=5)
    return samples, examples


def print_transfer_scores(samples, examples):
    """Score each data set with weights that were fitted without it."""
    weights = {}
    for datasets in HELD_OUT_DATASETS:
        fitted = fit_weights([each for each in examples if each.sample.dataset not in datasets])
        weights |= dict.fromkeys(datasets, fitted)
    print_scores("F1, data set held out", samples, lambda s: use_weights(weights[s.dataset]))


def print_outline_quality(samples, examples):
    """Print the mean IoU of each true nucleus with its best candidate, which bounds the preset."""
    best_ious = {}
    for example in examples:
        if example.seed_features is not None and example.sample in samples:
            ious, _, _, regrets, _ = example.targets.T
            mean_iou = ious[regrets == 0].sum() / (len(np.unique(example.sample.truth)) - 1)
            best_ious.setdefault(example.sample.dataset, []).append(mean_iou)
    print("Best IoU:", ", ".join(f"{name} {np.mean(ious):.3f}" for name, ious in best_ious.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--cache", type=Path, help="a file that keeps the features between runs")
    parser.add_argument("--transfer", action="store_true", help="hold out whole data sets too")
    parser.add_argument("--sweep", action="store_true", help="score other thresholds too")
    parser.add_argument("--write", action="store_true", help="replace the package's weights")
    options = parser.parse_args()

    samples, examples = load_examples(options.data, options.cache)
    print_outline_quality(samples, examples)
    if options.write:
        path = Path(perceptron.__file__).with_name(perceptron.WEIGHTS_FILE)
        np.savez(path, **fit_weights(examples))
    fold_weights = [
        fit_weights([example for example in examples if example.sample.fold != fold])
        for fold in range(FOLD_COUNT)
    ]

    def hold_out(sample):
        return use_weights(fold_weights[sample.fold])

    print_scores("Held-out F1", samples, hold_out)
    for module, name, values in SWEEPS if options.sweep else []:
        for value in values:
            with mock.patch.object(module, name, value):
                print_scores(f"{name} = {value}", samples, hold_out)
    if options.transfer:
        print_transfer_scores(samples, examples)


if __name__ == "__main__":
    main()
