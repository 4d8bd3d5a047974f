"""The input of supervised learning."""

from typing import NamedTuple

from ..basins.oversegmentation import Oversegmentation
from ..runtime.compilation import Array


class TrainingExample(NamedTuple):
    """The basins of one image, and the user's labels on it.

    Attributes
    ----------
    oversegmentation : Oversegmentation
    labels : (Z, Y, X) int32 array
        Contiguous, with the user's values. 0 is unlabelled, as is every pixel outside the mask.
    """

    oversegmentation: Oversegmentation
    labels: Array
