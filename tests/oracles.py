"""Slow, literal transcriptions of definitions, to test the package against."""

import numpy as np
from scipy.spatial.distance import pdist

METRICS = {
    "euclidean": pdist,
    "average-euclidean": lambda x: pdist(x) / np.sqrt(x.shape[1]),
    "canberra": lambda x: pdist(x, "canberra") / x.shape[1],
    "bray-curtis": lambda x: pdist(x, "braycurtis"),
    "shape": lambda x: pdist(x, lambda a, b: np.std(a - b, ddof=1)),
    "cosine": lambda x: pdist(x, "cosine") / 2,
    "correlation": lambda x: pdist(x, "correlation") / 2,
}
LINKAGES = ["single", "complete", "average", "ward"]


def compute_assessments(image, labels, error):
    """Return F, F' and Q of an image with channels last, term by term as they are published."""
    areas = []
    errors = []
    for label in np.unique(labels[labels > 0]):
        pixels = image[labels == label].astype(float)
        distances = np.sqrt(((pixels - pixels.mean(axis=0)) ** 2).sum(axis=-1))
        areas.append(len(pixels))
        errors.append(distances.sum() ** 2 if error == "distance" else (distances**2).sum())
    pixel_count = sum(areas)
    class_count = len(areas)
    total = sum(e / np.sqrt(a) for e, a in zip(errors, areas, strict=True))
    penalty = sum(areas.count(a) ** (1 + 1 / a) for a in set(areas))
    terms = (
        e / (1 + np.log(a)) + (areas.count(a) / a) ** 2 for e, a in zip(errors, areas, strict=True)
    )
    return {
        "F": np.sqrt(class_count) / (1000 * pixel_count) * total,
        "F'": np.sqrt(penalty) / (10000 * pixel_count) * total,
        "Q": np.sqrt(class_count) / (10000 * pixel_count) * sum(terms),
    }


def same_partition(a, b):
    """Return whether two label arrays are equal up to a renumbering."""
    pairs = np.unique(np.stack([np.ravel(a), np.ravel(b)]), axis=1)
    return pairs.shape[1] == len(np.unique(a)) == len(np.unique(b))
