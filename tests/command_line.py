"""Inputs and readers for the tests that run commands."""

import csv
from pathlib import Path

import numpy as np
import tifffile
from phantoms import make_patchwork


def write_image(path, pixels=None, axes=None, *, seed=0, **metadata):
    """Write a TIFF, by default of three classes. With `axes`, it has OME metadata."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = make_patchwork(3, seed, (64, 64))[0] if pixels is None else pixels
    options = {"ome": True, "metadata": {"axes": axes, **metadata}} if axes else {}
    tifffile.imwrite(path, pixels, photometric="minisblack", **options)
    return pixels


def draw_disks(centers, shape=(64, 96), radius=7):
    """Return labels with a disk at each of `centers`."""
    labels = np.zeros(shape, np.uint8)
    rows, columns = np.indices(shape)
    for label, (row, column) in enumerate(centers, 1):
        labels[np.hypot(rows - row, columns - column) < radius] = label
    return labels


def render_labels(labels, seed=0):
    """Return a noisy uint8 image that is bright where `labels` is not 0."""
    noise = np.random.default_rng(seed).normal(30, 3, labels.shape)
    return (noise + 150 * (labels > 0)).astype(np.uint8)


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def list_names(directory, pattern):
    return sorted(path.name for path in Path(directory).glob(pattern))


def get_modification_times(directory):
    """Return the modification time of each visible file, by name."""
    return {path.name: path.stat().st_mtime_ns for path in Path(directory).glob("[!.]*")}


def assert_table_matches_labels(stem):
    pixel_counts = np.bincount(tifffile.imread(f"{stem}_labels.tif").ravel())[1:]
    assert [int(row["pixels"]) for row in read_rows(f"{stem}_table.csv")] == pixel_counts.tolist()
