"""A simulated user who clicks the center of the largest error, against a seeded watershed."""

import json
import time
from functools import partial
from typing import NamedTuple

import numpy as np
from common import print_header, print_row, run_parts
from datasets import load_volume
from scipy import ndimage
from skimage.segmentation import watershed

import napari_basins as nb

CLICK_COUNT = 10
OBJECT_LABEL = 2
ORGAN_COUNT = 14
SETTLED_CLICK_COUNT = 3  # drops in Dice are counted after so many clicks


class Case(NamedTuple):
    name: str
    image: np.ndarray
    spacing: tuple | None  # None for an RGB photograph
    truth: np.ndarray


class Click(NamedTuple):
    index: tuple
    dice: float
    seconds: float


def load_tumors(data_directory):
    for path in sorted(data_directory.glob("ct_mri_sarcoma/*_image.nii.gz")):
        truth, _ = load_volume(str(path).replace("_image", "_mask"))
        yield Case(path.name.removesuffix("_image.nii.gz"), *load_volume(path), truth > 0)


def load_organs(data_directory, skipped_count=0):
    """Yield the largest structures of one CT scan, whose labels a model made."""
    directory = data_directory / "ct_totalseg"
    image, spacing = load_volume(directory / "ct.nii.gz")
    truth, _ = load_volume(directory / "labels_model.nii.gz")
    names = json.loads((directory / "label_names.json").read_text())
    for label in np.argsort(-np.bincount(truth.ravel()))[1 + skipped_count :][:ORGAN_COUNT]:
        yield Case(names[str(label)], image, spacing, truth == label)


def find_next_click(mask, truth, spacing, stride):
    """Return the deepest pixel of the largest error, among every `stride`-th row and column."""
    steps = np.array([1, stride, stride][-truth.ndim :])
    grid = tuple(slice(None, None, step) for step in steps)
    errors = nb.objects((mask[grid] != truth[grid]) * (np.uint8(1) + truth[grid]))
    largest = errors == 1 + np.bincount(errors.ravel(), minlength=2)[1:].argmax()
    if not largest.any():
        return None
    (box,) = ndimage.find_objects(largest.view(np.uint8))
    depths = ndimage.distance_transform_edt(np.pad(largest[box], 1), steps * (spacing or 1))
    center = np.unravel_index(depths.argmax(), depths.shape)
    return tuple((np.add(center, [side.start - 1 for side in box]) * steps).tolist())


def simulate_clicks(propagate_seeds, case, stride=1):
    """Return `CLICK_COUNT` clicks. After a perfect result, the last one is repeated."""
    seeds = np.zeros(case.truth.shape, np.int32)
    mask = np.zeros_like(case.truth)
    clicks = []
    for _ in range(CLICK_COUNT):
        index = find_next_click(mask, case.truth, case.spacing, stride) or clicks[-1].index
        seeds[index] = 1 + case.truth[index]
        start = time.perf_counter()
        labels = propagate_seeds(seeds)
        seconds = time.perf_counter() - start
        mask = labels == OBJECT_LABEL
        dice = 2 * (mask & case.truth).sum() / (mask.sum() + case.truth.sum())
        clicks.append(Click(index, dice, seconds))
    return clicks


def compute_largest_drop(clicks):
    """Return the most Dice that one click lost."""
    return max(0.0, -np.diff([click.dice for click in clicks[SETTLED_CLICK_COUNT - 1 :]]).min())


def report_cases(load_cases, data_directory):
    nb.propagate(nb.segment(np.eye(8), "regions"), 2 * np.eye(8))  # loads the kernels
    print_header(
        "Case", "Watershed Dice", "Dice", "Largest drop",
        "Watershed click (s)", "Click (s)", "First click (s)",
    )  # fmt: skip
    rows = []
    for case in load_cases(data_directory):
        result = nb.segment(case.image, "regions", spacing=case.spacing)
        sigmas = min(case.spacing) / np.array(case.spacing)
        gradient = ndimage.gaussian_gradient_magnitude(case.image.astype(float), sigmas)
        peer_clicks = simulate_clicks(partial(watershed, gradient), case)
        clicks = simulate_clicks(partial(nb.propagate, result), case)
        scores = peer_clicks[-1].dice, clicks[-1].dice, compute_largest_drop(clicks)
        times = [np.median([click.seconds for click in run]) for run in (peer_clicks, clicks)]
        rows.append((*scores, *times, clicks[0].seconds))
        print_row(case.name, *rows[-1])
    print_row("mean", *np.mean(rows, axis=0))


if __name__ == "__main__":
    loaders = {"tumours": load_tumors, "organs": load_organs}
    run_parts(__doc__, {name: partial(report_cases, load) for name, load in loaders.items()})
