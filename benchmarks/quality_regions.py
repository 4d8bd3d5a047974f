"""The `regions` preset on the validation images of BSDS500."""

import numpy as np
from common import print_header, print_row, run_parts
from datasets import load_photographs

import napari_basins as nb
from napari_basins.core.evaluation.scores import GroundTruth, compute_boundary_scores

COUNTS = (4, 6, 8, 12, 16, 20, 24, 32, 40, 48)


def score_counts(data, counts):
    """Print the pooled boundary F and the mean covering at each count; None is the suggested."""
    match_counts = np.zeros((len(counts), 4))
    coverings = []
    for image, annotations in load_photographs(data, "val"):
        result = nb.segment(image, "regions", channel_axis=-1)
        truth = GroundTruth(annotations, image.shape[:2])
        cuts = [result.labels(count) for count in counts]
        for totals, cut in zip(match_counts, cuts, strict=True):
            matches = truth.count_boundary_matches(cut)
            # Recall is summed over the annotators; the two counts of precision are shared by all.
            totals += matches[:, 0].sum(), matches[0, 1], matches[:, 2].sum(), matches[0, 3]
        coverings.append([truth.compute_scores(cut, ["covering"])["covering"] for cut in cuts])
    print_header("Count", "Pooled F", "Covering")
    for count, totals, covering in zip(counts, match_counts, np.mean(coverings, 0), strict=True):
        print_row(count or "suggested", compute_boundary_scores(totals[np.newaxis])["F"], covering)


if __name__ == "__main__":
    parts = {
        "suggested": lambda data: score_counts(data, [None]),
        "counts": lambda data: score_counts(data, COUNTS),
    }
    run_parts(__doc__, parts)
