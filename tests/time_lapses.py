"""Simulated time series of nuclei, with the true identity of each."""

import numpy as np
from scipy.spatial import KDTree


def draw_discs(shape, centers, radii, labels):
    """Return discs or balls as a label image; the nearest center wins where two overlap."""
    distances, nearest = KDTree(centers).query(np.argwhere(np.ones(shape)))
    return np.where(distances < radii[nearest], labels[nearest], 0).reshape(shape)


def simulate_drift(seed, shape=(256, 256), count=60, frame_count=8, radius=8, drift=0, miss_rate=0):
    """Return true labels (T, ...) of nuclei that each step up to half a diameter and never overlap.

    `drift`, in diameters, is added to all steps. Nuclei are missing at `miss_rate`, but never in
    two consecutive frames.
    """
    rng = np.random.default_rng(seed)
    radii = radius * rng.uniform(0.85, 1.15, count)
    centers = np.full((count, len(shape)), np.inf)

    def try_move(index, center):
        others = np.arange(count) != index
        gaps = np.linalg.norm(centers[others] - center, axis=1) - radii[others] - radii[index]
        is_valid = (
            (gaps > 0).all()
            and (center > radius).all()
            and (center < np.subtract(shape, radius)).all()
        )
        if is_valid:
            centers[index] = center
        return is_valid

    for index in range(count):
        while not try_move(index, rng.random(len(shape)) * shape):
            pass
    frames = []
    is_missing = np.zeros(count, bool)
    for time in range(frame_count):
        is_missing = ~is_missing & (rng.random(count) < miss_rate)
        labels = np.where(is_missing, 0, np.arange(1, count + 1))
        frames.append(draw_discs(shape, centers + time * drift * 2 * radius, radii, labels))
        for index in range(count):
            direction = rng.normal(size=len(shape))
            step = direction / np.linalg.norm(direction) * radius * rng.random()
            try_move(index, centers[index] + step)
    return np.array(frames)


def shuffle_labels(truth, seed=0):
    """Renumber each frame at random."""
    rng = np.random.default_rng(seed)
    return np.array([np.r_[0, 1 + rng.permutation(truth.max())][frame] for frame in truth])


def count_correct_links(linked, truth):
    """Return how many links between consecutive sightings are kept, and their total."""
    last_labels = {}
    outcomes = []
    for linked_frame, true_frame in zip(linked, truth, strict=True):
        identities, indices = np.unique(true_frame, return_index=True)
        for identity, label in zip(identities[1:], linked_frame.ravel()[indices[1:]], strict=True):
            if identity in last_labels:
                outcomes.append(last_labels[identity] == label)
            last_labels[identity] = label
    return sum(outcomes), len(outcomes)
