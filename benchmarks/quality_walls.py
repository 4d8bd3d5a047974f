"""The walls presets, learned boundaries and guided review against ground truth.

The built-in network was fitted on these images; fit_walls.py gives its cross-validated scores.
"""

from collections import defaultdict

import higra as hg
import numpy as np
from common import print_header, print_row, run_parts
from scipy import ndimage
from skimage.morphology import h_minima
from skimage.segmentation import watershed
from wall_samples import load_originals

import napari_basins as nb

SCORE_NAME = "variation of information"
PEER_SIGMAS = (0, 0.5, 1, 1.5, 2, 3)  # pixels
TRAINING_SLICE_COUNT = 4
SUGGESTION_COUNT = 30
WATERSHED_SIGMA = 3  # pixels
WATERSHED_DEPTH = 20  # grey levels


def compute_vi(labels, truth):
    return nb.compare(labels, truth, mask=truth > 0, scores=[SCORE_NAME])[SCORE_NAME]


def compute_best_vi(get_labels, truth):
    """Return the lowest score of ``get_labels(count)`` over counts around the true one."""
    counts = np.geomspace(0.5, 10, 40) * len(np.unique(truth))
    return min(compute_vi(get_labels(int(count)), truth) for count in counts)


def score_dynamics(sample, sigma):
    """Return the best score of Higra's watershed hierarchy by dynamics."""
    relief = ndimage.gaussian_filter(sample.image, sigma)
    neighbors = ndimage.generate_binary_structure(relief.ndim, 1)
    neighbors[(1,) * relief.ndim] = False
    grid = hg.get_nd_regular_graph(relief.shape, hg.mask_2_neighbours(neighbors))
    weights = hg.weight_graph(grid, relief, hg.WeightFunction.mean)
    tree, altitudes = hg.watershed_hierarchy_by_dynamics(grid, weights)
    cuts = hg.HorizontalCutExplorer(tree, altitudes)
    return compute_best_vi(
        lambda count: cuts.horizontal_cut_from_num_regions(count).labelisation_leaves(tree),
        sample.truth,
    )


def group_by_dataset(data):
    datasets = defaultdict(list)
    for sample in load_originals(data):
        datasets[sample.dataset].append(sample)
    return datasets


def segment_sample(sample, recipe="bright-walls"):
    return nb.segment(sample.image, recipe, spacing=sample.spacing)


def score_presets(data):
    print_header("Data", "VI at the suggested count")
    for name, samples in group_by_dataset(data).items():
        print_row(name, np.mean([compute_vi(segment_sample(s).labels(), s.truth) for s in samples]))


def compare_with_peer(data):
    def score_best_cut(sample):
        result = segment_sample(sample)
        return compute_best_vi(lambda n: result.labels(result.grouping.clamp(n)), sample.truth)

    print_header("Data", "Higra, best σ and count", "Walls preset, best count")
    for name, samples in group_by_dataset(data).items():
        peer = min(np.mean([score_dynamics(s, sigma) for s in samples]) for sigma in PEER_SIGMAS)
        print_row(name, peer, np.mean([score_best_cut(sample) for sample in samples]))


def score_learning(data):
    """Fit on the first and then on the last four slices, and score the others."""
    slices = group_by_dataset(data)["em_isbi2012"]
    print_header("Fitted on", "VI of the other slices, untaught", "Taught")
    for ordered in (slices, slices[::-1]):
        training = ordered[:TRAINING_SLICE_COUNT]
        others = ordered[TRAINING_SLICE_COUNT:]
        model = nb.fit_model(
            [s.image for s in training], [s.truth for s in training], "bright-walls"
        )
        scores = [
            np.mean([compute_vi(segment_sample(s, recipe).labels(), s.truth) for s in others])
            for recipe in ("bright-walls", model)
        ]
        print_row(", ".join(sample.name for sample in training), *scores)


def review_labels(result, labels, truth):
    """Return the score before and after accepting those suggestions that lower it."""
    truth = truth * (labels > 0)  # no edit changes label 0
    first_score = score = compute_vi(labels, truth)
    for edit in nb.suggest_edits(result, labels, SUGGESTION_COUNT):
        edited = edit.apply(labels)
        if (edited_score := compute_vi(edited, truth)) < score:
            labels = edited
            score = edited_score
    return first_score, score


def flood_minima(image):
    """Return scikit-image's watershed from the deep minima, with lines of 0 between the objects."""
    relief = ndimage.gaussian_filter(image, WATERSHED_SIGMA)
    markers = ndimage.label(h_minima(relief, WATERSHED_DEPTH))[0]
    return watershed(relief, markers, watershed_line=True)


def score_review(data):
    scores = defaultdict(list)
    for sample in group_by_dataset(data)["em_isbi2012"]:
        result = segment_sample(sample)
        initial_labels = {
            "The suggested count": result.labels(),
            "Half that count": result.labels(result.suggested // 2),
            "Twice that count": result.labels(result.suggested * 2),
            "scikit-image's watershed": flood_minima(sample.image),
        }
        for name, labels in initial_labels.items():
            scores[name].append(review_labels(result, labels, sample.truth))
    print_header("Labels", "VI", f"After {SUGGESTION_COUNT} suggestions", "Reduction")
    for name, pairs in scores.items():
        before, after = np.mean(pairs, axis=0)
        print_row(name, before, after, f"{1 - after / before:.0%}")


if __name__ == "__main__":
    parts = {
        "presets": score_presets,
        "peer": compare_with_peer,
        "learning": score_learning,
        "review": score_review,
    }
    run_parts(__doc__, parts)
