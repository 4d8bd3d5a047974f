"""The commands that take label files: interpolate and compare."""

import json
from argparse import Namespace

import numpy as np

from ..batch.frames import Frames
from ..core.annotation.interpolation import interpolate_labels
from ..core.evaluation.scores import compare
from ..core.runtime.compilation import Array
from ..io.label_files import read_aligned_labels, read_labels, write_labels
from .console import check_output_file, print_warnings


@print_warnings()
def run_interpolate(options: Namespace) -> None:
    """Fill in the slices between the annotated ones, and save the labels with their geometry."""
    check_output_file(options.out, options.overwrite)
    source = read_labels(options.labels)
    image = source.standardize_layout()
    labels = np.array(image.data)
    axes = image.axes
    gap_counts = {axis: _count_gaps(labels, axes.index(axis)) for axis in axes}
    axis = options.axis or max(sorted(axes, key="ZTYX".index), key=gap_counts.__getitem__)
    if axis not in axes:
        raise ValueError(f"--axis is {axis}, but {options.labels.name} has the axes {axes}.")
    previous_count = np.count_nonzero(labels)
    if axis == "T":
        spacing = list(map(image.geometry.get_step, axes))
        labels = interpolate_labels(labels, axes.index(axis), spacing=spacing)
    else:
        frames = Frames(image)
        for index in map(frames.get_label_index, frames):
            frame_axis = axes.replace("T", "").index(axis)
            labels[index] = interpolate_labels(labels[index], frame_axis, spacing=image.spacing)
    labels = source.restore_label_layout(labels)
    write_labels(options.out, labels, source, source.label_names, source.label_colors)
    filled_count = np.count_nonzero(labels) - previous_count
    print(f"Filled {filled_count:,} pixels along {axis}. Labels: {options.out}")


@print_warnings()
def run_compare(options: Namespace) -> None:
    """Print the scores of a label file against ground truth, after aligning their orientations."""
    mask_paths = [options.mask] if options.mask else []
    labels, *truths = read_aligned_labels([options.labels, *options.truths, *mask_paths])
    mask = truths.pop() if options.mask else None
    scores = compare(labels, truths, mask=mask)
    lines = (f"{name:<25}{value:.4f}" for name, value in scores.items())
    print(json.dumps(scores) if options.json else "\n".join(lines))


def _count_gaps(labels: Array, axis: int) -> int:
    """Return the number of runs of empty slices that lie between annotated slices."""
    other_axes = tuple(index for index in range(labels.ndim) if index != axis)
    return int(np.count_nonzero(np.diff(np.flatnonzero(labels.any(other_axes))) > 1))
