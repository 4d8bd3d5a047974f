"""Classes learned from strokes: extra trees (Geurts et al., 2006) on the features of each basin.

benchmarks/quality_teaching.py scores the constants.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..basins.oversegmentation import Oversegmentation
from ..features import dinov2
from ..runtime.compilation import Array
from ..runtime.parallel import map_parallel
from .basin_features import get_basin_features
from .examples import TrainingExample
from .tree_ensemble import TreeEnsemble

MAX_CLASS_COUNT = 255

_TREE_COUNT = 40
_MAX_ROWS_PER_CLASS = 2000  # basins of one image; more would slow a stroke, and teach little
_SMOOTHING_STEPS = 8
_MIN_UNANIMOUS_VOTE = 0.999  # a probability that only rounding keeps from 1
# Up to this share of the trees sees a basin's color alone. It falls by 1/e for each
# `_COLOR_ERROR_SCALE` of the painted basins that their color would misclassify.
_MAX_COLOR_SHARE = 0.75
_COLOR_ERROR_SCALE = 0.03
# The embeddings' share of the probabilities. Stain and light change the colors on which trees rely.
_GRAY_PROBE_SHARE = 0.5
_RGB_PROBE_SHARE = 0.8
_PROBE_RIDGE = 0.1  # times the total variance of the painted embeddings
_CHUNK_MARGINS = {2: 96, 3: 64}  # pixels, by ndim: the support of features and smoothing


class TrainingRows(NamedTuple):
    """One row for each class that is painted in a basin."""

    labels: Array  # int32
    pixel_counts: Array
    multiscale: Array
    embeddings: Array  # without columns, if the feature set has none


@dataclass(frozen=True, eq=False)
class LinearProbe:
    """The class scores ``embeddings @ weights + offsets``, which sum to 1."""

    weights: Array
    offsets: Array


@dataclass(frozen=True, eq=False)
class ClassEnsemble:
    """Assigns basins to the classes that strokes taught.

    Attributes
    ----------
    labels : (classes,) int32 array
        The strokes' values, ascending. Probabilities have a column for each.
    ndim : int
        Of the painted images; texture is measured differently in 2D and in 3D.
    trees : TreeEnsemble
        On the multiscale features.
    probe : LinearProbe or None
        On the DINOv2 embeddings. From few rows it transfers better than trees on them do.
    """

    labels: Array
    ndim: int
    trees: TreeEnsemble
    probe: LinearProbe | None

    def get_chunk_margin(self, ndim: int) -> float:
        """Return the distance, in finest-axis pixels, over which pixels affect a label."""
        return _CHUNK_MARGINS[ndim] if self.probe is None else dinov2.CHUNK_MARGIN

    def predict(self, oversegmentation: Oversegmentation) -> Array:
        """Return the int32 LUT from the basins 0..n to their classes."""
        return self.select_labels(self.predict_probabilities(oversegmentation))

    def select_labels(self, probabilities: Array) -> Array:
        """Return the int32 LUT from the basins 0..n to their most probable classes."""
        return np.r_[np.int32(0), self.labels[probabilities.argmax(axis=1)]]

    def predict_probabilities(self, oversegmentation: Oversegmentation) -> Array:
        """Return the (n, classes) float32 probabilities of the basins 1..n."""
        if (ndim := count_axes(oversegmentation)) != self.ndim:
            raise ValueError(f"image is {ndim}D, but the model was taught on {self.ndim}D images.")
        features = get_basin_features(oversegmentation, "dinov2" if self.probe else "basic")
        votes = self.trees.predict_probabilities(features.multiscale)
        probabilities = votes
        if self.probe and features.embeddings:
            scores = features.embeddings.project_rows(self.probe.weights) + self.probe.offsets
            scores = scores.clip(0)
            scores /= scores.sum(axis=1, keepdims=True)
            share = _RGB_PROBE_SHARE if oversegmentation.image.is_rgb else _GRAY_PROBE_SHARE
            probabilities = share * scores + (1 - share) * votes
        # The trees are unanimous on painted basins, which therefore keep their class.
        anchors = np.flatnonzero(votes.ravel() > _MIN_UNANIMOUS_VOTE) // len(self.labels)

        def smooth_column(column: int) -> Array:
            values = probabilities[:, column]
            anchor_votes = votes[anchors, column]
            for _ in range(_SMOOTHING_STEPS):
                values = features.diffusion @ values
                values[anchors] = anchor_votes
            return values

        return np.column_stack(map_parallel(smooth_column, range(len(self.labels))))


def count_axes(oversegmentation: Oversegmentation) -> int:
    """Return 3 for an image with several planes, and 2 otherwise."""
    return 3 if len(oversegmentation.basins) > 1 else 2


def learn_class_ensemble(
    examples: Sequence[TrainingExample], settings: Mapping[str, Any]
) -> ClassEnsemble:
    """Learn the strokes on several images, with the feature set ``settings["features"]``."""
    check_class_labels(np.concatenate([labels[labels != 0] for _, labels in examples]))
    rows = [
        collect_training_rows(example, settings["features"])
        for example in examples
        if example.labels.any()
    ]
    return fit_class_ensemble(rows, examples[0].oversegmentation)


def check_class_labels(labels: Array) -> None:
    """Raise unless the non-zero `labels` hold from 2 to `MAX_CLASS_COUNT` values."""
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"only class {classes[0]}" if len(classes) else "no class"
        raise ValueError(
            f"The strokes mark {found}, but learning needs at least two classes. "
            "Paint the background or another class with a second label; 0 is unlabelled."
        )
    if len(classes) > MAX_CLASS_COUNT:
        raise ValueError(
            f"The strokes mark {len(classes):,} classes, but at most {MAX_CLASS_COUNT} can be "
            'learned. To learn from objects, use a merging preset such as "dark-walls".'
        )


def collect_training_rows(example: TrainingExample, feature_set: str) -> TrainingRows:
    """Return the features of the basins that the example's strokes touch."""
    oversegmentation, strokes = example
    pixels = np.flatnonzero(strokes != 0)
    basins = oversegmentation.basins.ravel()[pixels]
    keys = strokes.ravel()[pixels].astype(np.int64) << 32 | basins
    keys, pixel_counts = np.unique(keys[basins > 0], return_counts=True)
    labels = (keys >> 32).astype(np.int32)
    kept = _limit_rows_per_class(labels)
    indices = (keys[kept] & 0xFFFFFFFF) - 1
    features = get_basin_features(oversegmentation, feature_set)
    embeddings = np.empty((len(indices), 0), np.float32)
    if features.embeddings:
        embeddings = features.embeddings.get_rows(indices)
    multiscale = np.ascontiguousarray(features.multiscale[indices])
    return TrainingRows(labels[kept], pixel_counts[kept], multiscale, embeddings)


def fit_class_ensemble(
    row_sets: Sequence[TrainingRows], oversegmentation: Oversegmentation
) -> ClassEnsemble:
    """Fit to the rows of several images, which have the axes and channels of `oversegmentation`."""
    rows = TrainingRows(*map(np.concatenate, zip(*row_sets, strict=True)))
    check_class_labels(rows.labels)
    labels, classes = np.unique(rows.labels, return_inverse=True)
    # Every class weighs the same, however much of it is painted.
    weights = rows.pixel_counts / np.bincount(classes, rows.pixel_counts)[classes] / len(labels)
    return ClassEnsemble(
        labels=labels,
        ndim=count_axes(oversegmentation),
        trees=_fit_trees(rows.multiscale, classes, weights, oversegmentation.image.channel_count),
        probe=_fit_probe(rows.embeddings, classes, weights) if rows.embeddings.size else None,
    )


def _limit_rows_per_class(sorted_labels: Array) -> Array:
    """Return the indices of evenly spaced rows, at most `_MAX_ROWS_PER_CLASS` for each label."""
    _, starts, counts = np.unique(sorted_labels, return_index=True, return_counts=True)
    ranks = np.arange(len(sorted_labels)) - np.repeat(starts, counts)
    return np.flatnonzero(ranks % np.repeat(-(-counts // _MAX_ROWS_PER_CLASS), counts) == 0)


def _fit_trees(features: Array, classes: Array, weights: Array, channel_count: int) -> TreeEnsemble:
    """Fit extra trees. Where color alone separates the strokes, most of them see nothing else.

    A few strokes are also separated by chance, by features of their surroundings. Trees that used
    those would blur the boundaries between plainly colored classes, and miss small objects.
    """
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier

    colors = np.ascontiguousarray(features[:, :channel_count])
    color_error = _estimate_nearest_neighbor_error(colors, classes, weights)
    color_count = round(_TREE_COUNT * _MAX_COLOR_SHARE * np.exp(-color_error / _COLOR_ERROR_SCALE))
    random_state = np.random.RandomState(0)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        estimators = [
            ExtraTreeClassifier(random_state=random_state).fit(
                colors if index < color_count else features, classes, weights, check_input=False
            )
            for index in range(_TREE_COUNT)
        ]
    return TreeEnsemble.from_forest(estimators)


def _estimate_nearest_neighbor_error(points: Array, classes: Array, weights: Array) -> float:
    """Return the weighted leave-one-out error. A class with a single row cannot count."""
    neighbors = scipy.spatial.KDTree(points).query(points, k=2)[1]
    is_wrong = (classes[neighbors] != classes[:, np.newaxis]).any(axis=1)
    return float(weights[is_wrong & (np.bincount(classes)[classes] > 1)].sum())


def _fit_probe(embeddings: Array, classes: Array, weights: Array) -> LinearProbe:
    """Fit a ridge regression to the indicator of each class."""
    from sklearn.linear_model import Ridge

    rows = embeddings.astype(np.float64)
    total_variance = weights @ ((rows - weights @ rows) ** 2).sum(axis=1)
    ridge = Ridge(_PROBE_RIDGE * total_variance or 1.0)
    ridge.fit(rows, np.eye(classes.max() + 1)[classes], weights)
    return LinearProbe(
        np.ascontiguousarray(ridge.coef_.T, np.float32), ridge.intercept_.astype(np.float32)
    )
