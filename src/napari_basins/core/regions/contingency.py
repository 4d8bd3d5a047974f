"""The contingency table of two label images."""

from functools import cached_property

import numpy as np
import scipy

from ..runtime.compilation import Array
from .labels import relabel_sequential


class ContingencyTable:
    """The sparse table of the pixels that each label shares with each true label.

    Both images are renumbered by `relabel_sequential`, and 0 counts as a label.

    Attributes
    ----------
    rows, columns, intersections : (P,) arrays
        The label, the true label and the pixel count of each overlapping pair.
    sizes, true_sizes : arrays
        The pixel count of each label and of each true label.
    pixel_count : float
    """

    def __init__(self, labels: Array, truth: Array) -> None:
        rows, columns = (relabel_sequential(image)[0].ravel() for image in (labels, truth))
        run_starts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(columns, prepend=-1))
        run_lengths = np.diff(run_starts, append=len(rows)).astype(float)
        table = scipy.sparse.coo_array((run_lengths, (rows[run_starts], columns[run_starts])))
        table.sum_duplicates()
        self.rows, self.columns = table.coords
        self.intersections = table.data
        self.sizes = table.sum(axis=1)
        self.true_sizes = table.sum(axis=0)
        self.pixel_count = self.intersections.sum()

    @cached_property
    def ious(self) -> Array:
        """The (P,) intersection over union of each pair."""
        unions = self.sizes[self.rows] + self.true_sizes[self.columns] - self.intersections
        return self.intersections / unions

    @cached_property
    def is_foreground(self) -> Array:
        """The (P,) mask of the pairs in which neither label is 0."""
        return (self.rows > 0) & (self.columns > 0)
