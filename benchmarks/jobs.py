"""Measuring, linking and interpolating labels, each beside a simple peer."""

import sys
from pathlib import Path

import numpy as np
from common import compare_speed, print_header, print_row, print_speed_header, run_parts
from datasets import load_volume
from scipy.spatial import KDTree
from skimage.measure import regionprops_table

import napari_basins as nb

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from time_lapses import count_correct_links, shuffle_labels, simulate_drift

PROPERTIES = [
    *("label", "area", "centroid", "bbox", "axis_major_length", "axis_minor_length", "solidity"),
    *(f"intensity_{name}" for name in ("mean", "median", "std", "min", "max")),
]
SLICE_STEP = 4


def make_packed_objects(shape, count, radius):
    """Return `count` balls at random, which flatten where they touch, and two noisy channels."""
    rng = np.random.default_rng(0)
    tree = KDTree(rng.random((count, len(shape))) * shape)
    distances, nearest = tree.query(np.argwhere(np.ones(shape, bool)))
    labels = np.where(distances < radius, nearest + 1, 0).reshape(shape).astype(np.int32)
    return labels, rng.integers(0, 4096, (*shape, 2), np.uint16)


def benchmark_measurement(data_directory):
    print_speed_header()
    for name, shape, count, properties in [
        (
            "20,000 objects in 2048², 2 channels",
            (2048, 2048),
            20_000,
            ["perimeter", "eccentricity"],
        ),
        ("1,000 objects in 32×256×256, 2 channels", (32, 256, 256), 1000, []),
    ]:
        labels, image = make_packed_objects(shape, count, radius=6)
        peer = {
            "regionprops_table": lambda: regionprops_table(labels, image, PROPERTIES + properties)
        }
        compare_speed(name, lambda: nb.measure_labels(labels, image), peer, peer_repeats=1)


def benchmark_linking(data_directory):
    print_header("Nuclei that step up to half a diameter", "Links", "Right")
    for name, options in {
        "Covering 9% of the field": {"count": 120},
        "Covering 25%": {"count": 330},
        "9%, with 3% missed in each frame": {"count": 120, "miss_rate": 0.03},
        "9%, with a common drift of 0.3 diameters more": {"count": 120, "drift": 0.3},
    }.items():
        series = (
            simulate_drift(seed, (512, 512), frame_count=10, **options) for seed in range(100, 104)
        )
        counts = [
            count_correct_links(nb.link_labels(shuffle_labels(truth)), truth) for truth in series
        ]
        correct_count, link_count = np.sum(counts, axis=0)
        print_row(name, link_count, f"{correct_count / link_count:.2%}")


def benchmark_interpolation(data_directory):
    print_header(
        "Tumour, from every fourth slice, over all four offsets",
        "Nearest slice, Dice",
        "napari-basins, Dice",
    )
    for path in sorted(data_directory.glob("ct_mri_sarcoma/*_CT_mask.nii.gz")):
        truth, spacing = load_volume(path)
        indices = np.flatnonzero(truth.any(axis=(1, 2)))
        scores = [
            score_interpolation(truth, indices[offset::SLICE_STEP], spacing)
            for offset in range(SLICE_STEP)
        ]
        print_row(path.name.removesuffix("_CT_mask.nii.gz"), *np.mean(scores, axis=0))


def score_interpolation(truth, key_indices, spacing):
    """Return the Dice of the nearest key slice, and of interpolation, between the keys."""
    between = np.setdiff1d(np.arange(key_indices[0], key_indices[-1]), key_indices)
    sparse = np.zeros_like(truth)
    sparse[key_indices] = truth[key_indices]
    nearest = truth[key_indices[np.abs(between[:, None] - key_indices).argmin(axis=1)]]
    filled = nb.interpolate_labels(sparse, spacing=spacing)[between]
    return [
        nb.compare(labels, truth[between], scores=["Dice"])["Dice"] for labels in (nearest, filled)
    ]


if __name__ == "__main__":
    parts = {
        "measurement": benchmark_measurement,
        "linking": benchmark_linking,
        "interpolation": benchmark_interpolation,
    }
    run_parts(__doc__, parts)
