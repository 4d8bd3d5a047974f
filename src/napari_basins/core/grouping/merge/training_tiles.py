"""The tiles of a large labelled image from which boundaries are learned."""

from itertools import product

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...learning.examples import TrainingExample
from ...regions.connectivity import label_components

# The trees are fitted to a fixed number of boundaries, and so many tiles hold far more.
_MAX_TILE_COUNT = 6
_TILE_SIDES = {1: 512, 2: 512, 3: 96}  # by the number of axes, in the unit of `pixel_lengths`


def select_tiles(example: TrainingExample) -> list[TrainingExample]:
    """Return a small `example` whole, and of a large one evenly spaced tiles that have labels.

    Tiles with several labels are preferred, since they show a boundary.
    """
    oversegmentation, labels = example
    side = _TILE_SIDES[len(oversegmentation.image.active_axes)]
    tile_counts = np.round(oversegmentation.pixel_lengths * labels.shape / side).clip(1).astype(int)
    if tile_counts.prod() <= _MAX_TILE_COUNT:
        return [example]
    extents = [
        [slice(index * length // count, (index + 1) * length // count) for index in range(count)]
        for length, count in zip(labels.shape, tile_counts.tolist(), strict=True)
    ]
    boxes = [box for box in product(*extents) if labels[box].any()]
    boxes = [
        box for box in boxes if ((labels[box] > 0) & (labels[box] < labels[box].max())).any()
    ] or boxes
    indices = np.linspace(0, len(boxes) - 1, min(len(boxes), _MAX_TILE_COUNT)).round().astype(int)
    return [
        _crop_example(example, boxes[index])
        for index in indices
        if oversegmentation.basins[boxes[index]].any()
    ]


def _crop_example(example: TrainingExample, box: tuple[slice, ...]) -> TrainingExample:
    source, labels = example
    tile = Oversegmentation(
        source.image.crop(box),
        source.smoothed.crop(box),
        label_components(source.basins[box]),
        source.relief[box].copy(),
        relief_scale=source.relief_scale,
    )
    return TrainingExample(tile, labels[box].copy())
