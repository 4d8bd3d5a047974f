"""The `ncut` preset on BSDS500, by F averaged over the annotators at each image's best count.

Its constants are chosen with the part `training`, which excludes the images of the paper's Table 1.
"""

import numpy as np
from common import (
    compare_speed,
    convert_to_gray,
    print_header,
    print_row,
    print_speed_header,
    run_parts,
)
from datasets import TABLE_1, load_photographs
from skimage import graph, segmentation

import napari_basins as nb
from napari_basins.core.evaluation.scores import GroundTruth

NOISE_SIGMAS = (0, 5, 10, 20, 30)
TRAINING_STRIDE = 4


def segment_photograph(image):
    return nb.segment(image, "ncut", channel_axis=-1 if image.ndim == 3 else None)


def segment_with_scikit_image(image):
    superpixels = segmentation.slic(image, 400, compactness=30, start_label=1)
    similarities = graph.rag_mean_color(image, superpixels, mode="similarity")
    return graph.cut_normalized(superpixels, similarities, rng=0)


def compute_mean_f(labels, ground_truth):
    return ground_truth.compute_scores(labels, ["mean F"])["mean F"]


def compute_best_f(image, ground_truth):
    result = segment_photograph(image)
    return max(compute_mean_f(result.labels(count), ground_truth) for count in result.counts[1:])


def print_scores(examples, noise_sigmas):
    rng = np.random.default_rng(0)
    examples = [(image, GroundTruth(truths, image.shape[:2])) for image, truths in examples]
    print_header("Noise σ", "Grey", "Colour")
    for sigma in noise_sigmas:
        scores = [
            [
                compute_best_f(rng.normal(convert(image), sigma).clip(0, 255), ground_truth)
                for image, ground_truth in examples
            ]
            for convert in (convert_to_gray, np.asarray)
        ]
        print_row(sigma, *np.mean(scores, axis=1))


def report_table(data):
    print_scores(load_photographs(data, names=TABLE_1), NOISE_SIGMAS)


def report_training(data):
    names = sorted({path.stem for path in data.glob("bsds500/images/train/*.jpg")} - set(TABLE_1))
    print_scores(load_photographs(data, "train", names[::TRAINING_STRIDE]), [0])


def report_peer(data):
    examples = list(load_photographs(data, names=TABLE_1))
    scores = [
        compute_mean_f(segment_with_scikit_image(image), GroundTruth(truths, image.shape[:2]))
        for image, truths in examples
    ]
    print(f"SLIC + cut_normalized, colour, at its own count: {np.mean(scores):.3f}\n")
    image, _ = examples[0]
    print_speed_header()
    peers = {"SLIC + cut_normalized": lambda: segment_with_scikit_image(image)}
    compare_speed("ncut", lambda: segment_photograph(image).labels(), peers)


if __name__ == "__main__":
    run_parts(__doc__, {"table": report_table, "training": report_training, "peer": report_peer})
