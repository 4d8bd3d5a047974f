"""Decision trees that scikit-learn fitted, as flat arrays that need no pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from ..runtime.compilation import Array, inline_kernel, kernel
from ..runtime.parallel import map_slabs

LINKS = ("identity", "logistic")

_BLOCK_ROWS = 1 << 11  # rows that descend a tree together; their features stay in the cache


class _Tree(NamedTuple):
    """The nodes of one tree, with node 0 as the root."""

    is_leaf: Array
    split_features: Array
    thresholds: Array
    children: Array
    values: Array


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Binary decision trees whose leaf values are summed. The nodes of all trees share arrays.

    A row moves to ``children[node, int(row[split_features[node]] > thresholds[node])]``. Both
    children of a leaf are the leaf itself. Construction validates every index that the kernel uses.

    Attributes
    ----------
    feature_count : int
    roots : (trees,) int32 array
    split_features : (nodes,) int32 array
    thresholds : (nodes,) float32 array
    children : (nodes, 2) int32 array
        Never smaller than their parent's index, so every descent terminates.
    values : (nodes, outputs) float32 array
    link : {"identity", "logistic"}
        The function that turns the sum into probabilities.
    """

    feature_count: int
    roots: Array
    split_features: Array
    thresholds: Array
    children: Array
    values: Array
    link: str

    def __post_init__(self) -> None:
        node_count = len(self.thresholds)
        if self.link not in LINKS:
            raise ValueError(f"link must be one of {LINKS}, not {self.link!r}.")
        lengths = {len(self.split_features), len(self.values)}
        if lengths != {node_count} or self.children.shape != (node_count, 2):
            raise ValueError(
                f"split_features, children and values need a row for each of {node_count} nodes."
            )
        if not (len(self.roots) and self.output_count):
            raise ValueError("roots and values must not be empty.")
        _check_indices("roots", self.roots, 0, node_count)
        _check_indices("split_features", self.split_features, 0, self.feature_count)
        _check_indices("children", self.children, np.arange(node_count)[:, np.newaxis], node_count)

    @classmethod
    def from_forest(cls, forest: Any) -> Self:
        """Convert a fitted `ExtraTreesClassifier` or `RandomForestClassifier`, or a list of trees.

        The outputs are the probabilities of the classes. A tree may use only the leading columns.
        """
        trees = [
            _Tree(
                is_leaf=tree.children_left < 0,
                split_features=tree.feature,
                thresholds=tree.threshold,
                children=np.column_stack([tree.children_left, tree.children_right]),
                values=tree.value[:, 0] / len(forest),
            )
            for tree in (estimator.tree_ for estimator in forest)
        ]
        feature_count = max(estimator.n_features_in_ for estimator in forest)
        return cls._concatenate_trees(trees, feature_count, "identity")

    @classmethod
    def from_boosting(cls, boosting: Any) -> Self:
        """Convert a `HistGradientBoostingClassifier` that was fitted on two classes.

        The one output is the probability of ``boosting.classes_[1]``. The features must have been
        finite and numerical.
        """
        if len(boosting.classes_) != 2:
            raise ValueError(f"boosting must have 2 classes, not {len(boosting.classes_)}.")
        # scikit-learn has no public accessor for these trees; a test compares the predictions.
        baseline = boosting._baseline_prediction.item() / boosting.n_iter_
        trees = [
            _Tree(
                is_leaf=nodes["is_leaf"] > 0,
                split_features=nodes["feature_idx"],
                thresholds=nodes["num_threshold"],
                children=np.column_stack([nodes["left"], nodes["right"]]),
                values=nodes["value"][:, np.newaxis] + baseline,
            )
            for nodes in (predictor.nodes for (predictor,) in boosting._predictors)
        ]
        return cls._concatenate_trees(trees, boosting.n_features_in_, "logistic")

    @classmethod
    def _concatenate_trees(cls, trees: Sequence[_Tree], feature_count: int, link: str) -> Self:
        node_counts = [len(tree.is_leaf) for tree in trees]
        roots = np.cumsum([0, *node_counts[:-1]])
        nodes = _Tree(*map(np.concatenate, zip(*trees, strict=True)))
        children = nodes.children + np.repeat(roots, node_counts)[:, np.newaxis]
        children[nodes.is_leaf] = np.flatnonzero(nodes.is_leaf)[:, np.newaxis]
        return cls(
            feature_count=int(feature_count),
            roots=roots.astype(np.int32),
            split_features=np.where(nodes.is_leaf, 0, nodes.split_features).astype(np.int32),
            thresholds=_round_down_to_float32(np.where(nodes.is_leaf, 0, nodes.thresholds)),
            children=children.astype(np.int32),
            values=(nodes.values * nodes.is_leaf[:, np.newaxis]).astype(np.float32),
            link=link,
        )

    @property
    def output_count(self) -> int:
        """The number of columns that `predict_probabilities` returns."""
        return self.values.shape[1]

    def predict_probabilities(self, features: Array) -> Array:
        """Return (n, outputs) float32 probabilities for (n, feature_count) finite features.

        For float32 features, every row reaches the same leaves as in scikit-learn. Fortran order
        spares a copy.
        """
        if features.ndim != 2 or features.shape[1] != self.feature_count:
            raise ValueError(
                f"features has shape {features.shape}, but the trees were fitted on "
                f"{self.feature_count} columns."
            )
        columns = np.require(features.T, np.float32, ["C", "W", "A"])
        sums = np.zeros((len(features), self.output_count), np.float32)

        def predict_block(start: int, stop: int) -> None:
            block_rows = np.arange(start, stop, dtype=np.uint32)
            rows, right_rows = np.empty((2, stop - start), np.uint32)
            stack = np.empty((stop - start, 3), np.int64)
            _sum_leaf_values(
                self.roots, self.split_features, self.thresholds, self.children, self.values,
                columns, sums, block_rows, rows, right_rows, stack,
            )  # fmt: skip

        map_slabs(predict_block, len(features), _BLOCK_ROWS)
        return scipy.special.expit(sums) if self.link == "logistic" else sums


def _check_indices(name: str, indices: Array, start: Array | int, stop: int) -> None:
    is_invalid = (indices < start) | (indices >= stop)
    if is_invalid.any():
        raise ValueError(f"{name} holds the index {indices[is_invalid][0]}, which is out of range.")


def _round_down_to_float32(thresholds: Array) -> Array:
    """Round so that ``value > threshold`` is unchanged for every float32 value."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


@kernel
def _sum_leaf_values(
    roots: Array,
    split_features: Array,
    thresholds: Array,
    children: Array,
    values: Array,
    columns: Array,
    sums: Array,
    block_rows: Array,
    rows: Array,
    right_rows: Array,
    stack: Array,
) -> None:
    """Send all uint32 `block_rows` down each tree together, partitioning them at every node.

    The partition has no branches, as in BlockQuicksort (Edelkamp and Weiss, 2016). The `stack`
    holds nodes with disjoint, non-empty ranges of `rows`, so it needs an entry for each row.
    """
    for root in roots:
        for index in range(len(block_rows)):
            rows[index] = block_rows[index]
        stack_size = _push_range(stack, 0, root, 0, len(block_rows))
        while stack_size:
            stack_size -= 1
            node, start, stop = stack[stack_size, 0], stack[stack_size, 1], stack[stack_size, 2]
            node_rows = rows[start:stop]
            left, right = children[node, 0], children[node, 1]
            if min(left, right) == node:
                for output in range(values.shape[1]):
                    value = values[node, output]
                    if value:
                        for row in node_rows:
                            sums[row, output] += value
                continue
            column = columns[split_features[node]]
            middle = start + _partition_rows(column, thresholds[node], node_rows, right_rows)
            stack_size = _push_range(stack, stack_size, right, middle, stop)
            stack_size = _push_range(stack, stack_size, left, start, middle)


@inline_kernel
def _push_range(stack: Array, stack_size: int, node: int, start: int, stop: int) -> int:
    if start == stop:
        return stack_size
    stack[stack_size, 0] = node
    stack[stack_size, 1] = start
    stack[stack_size, 2] = stop
    return stack_size + 1


@inline_kernel
def _partition_rows(column: Array, threshold: float, rows: Array, right_rows: Array) -> int:
    """Move the rows whose value exceeds `threshold` to the end, and return the others' count."""
    left_count = right_count = np.uint64(0)  # unsigned indices need no test for a negative one
    for index in range(len(rows)):
        row = rows[index]
        is_right = np.uint64(column[row] > threshold)
        rows[left_count] = row
        right_rows[right_count] = row
        left_count += np.uint64(1) - is_right
        right_count += is_right
    tail = rows[left_count:]
    for index in range(len(tail)):
        tail[index] = right_rows[index]
    return int(np.int64(left_count))
