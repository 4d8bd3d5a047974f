"""The statistics and thumbnail of one image, which are stored so that a later run can use them."""

import base64
import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Self

import numpy as np
from PIL import Image

from ...core.measurement.shape import Table
from ...core.runtime.compilation import Array

THUMBNAIL_SIDE = 384  # pixels

# The columns of summary.csv that precede those of the classes, in their order.
SUMMARY_COLUMNS = ("count", "area_fraction", "median_pixels", "positive_count", "positive_fraction")

_JPEG_QUALITY = 80
_CLASS_PREFIX = "area_fraction_"

type SummaryRow = dict[str, float]  # by column of summary.csv


@dataclass(frozen=True)
class ImageSummary:
    """What summary.csv and the contact sheet show of one image.

    Attributes
    ----------
    rows : list of dict
        One for each frame; see `summarize_frame`.
    has_shared_classes : bool
        Whether a class means the same in other images, which needs a model.
    contrast : float
        The standard deviation of the intensities in the thumbnail's plane.
    thumbnail : str
        A JPEG in Base64.
    """

    rows: list[SummaryRow]
    has_shared_classes: bool
    contrast: float
    thumbnail: str

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote."""
        return cls(**json.loads(path.read_bytes()))

    def save(self, path: Path) -> None:
        """Write the summary as JSON."""
        path.write_text(json.dumps(asdict(self)), "ascii")

    @property
    def is_empty(self) -> bool:
        """Whether no frame has a label."""
        return not any(row["count"] for row in self.rows)

    def get_magnitudes(self) -> dict[str, float]:
        """Return the non-negative statistics that are comparable between images, by title."""
        titles = {"count": "Objects", "median_pixels": "Median size in pixels"}
        return self._average_columns({} if self.class_names else titles) | {
            "Contrast": self.contrast
        }

    def get_fractions(self) -> dict[str, float]:
        """Return the statistics in 0..1 that are comparable between images, by title."""
        if self.class_names:
            return self.get_class_fractions() if self.has_shared_classes else {}
        return self._average_columns({"area_fraction": "Area", "positive_fraction": "Positive"})

    def get_class_fractions(self) -> dict[str, float]:
        """Return the mean area fraction of each class, by title."""
        return self._average_columns(
            {
                _CLASS_PREFIX + name: f"Class {name}" if name.isdecimal() else name
                for name in self.class_names
            }
        )

    @property
    def class_names(self) -> list[str]:
        """The name or label of each class; empty for objects."""
        columns = (column for column in self.rows[0] if column.startswith(_CLASS_PREFIX))
        return [column.removeprefix(_CLASS_PREFIX) for column in columns]

    def _average_columns(self, titles: Mapping[str, str]) -> dict[str, float]:
        return {
            title: fmean(values)
            for column, title in titles.items()
            if (values := [row[column] for row in self.rows if column in row])
        }


def summarize_frame(
    table: Table, pixel_count: int, class_names: Mapping[int, str] | None
) -> SummaryRow:
    """Return the summary of a frame that has `pixel_count` pixels, from its measurements.

    `class_names` has an entry for every class, or is None for objects. Classes of the same name
    are added up. A statistic that is undefined without objects is omitted.
    """
    sizes = np.asarray(table["pixels"])
    row: SummaryRow = {"count": len(sizes), "area_fraction": float(sizes.sum() / pixel_count)}
    if class_names is not None:
        for label, name in class_names.items():
            fraction = float(sizes[np.asarray(table["label"]) == label].sum() / pixel_count)
            row[_CLASS_PREFIX + name] = row.get(_CLASS_PREFIX + name, 0) + fraction
    elif len(sizes):
        row["median_pixels"] = float(np.median(sizes))
    if "positive" in table:
        row["positive_count"] = int(np.sum(table["positive"]))
        if len(sizes):
            row["positive_fraction"] = row["positive_count"] / len(sizes)
    return row


def add_absent_classes(summaries: Mapping[str, ImageSummary]) -> dict[str, ImageSummary]:
    """Return `summaries` with the fraction 0 for each shared class that an image lacks."""
    shared = [summary for summary in summaries.values() if summary.has_shared_classes]
    zeros = {_CLASS_PREFIX + name: 0.0 for summary in shared for name in summary.class_names}
    return {
        name: replace(summary, rows=[zeros | row for row in summary.rows])
        if summary.has_shared_classes
        else summary
        for name, summary in summaries.items()
    }


def encode_thumbnail(overlay: Array) -> str:
    """Return a (Y, X, 3) uint8 picture as a JPEG of at most `THUMBNAIL_SIDE`, in Base64."""
    picture = Image.fromarray(overlay)
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return base64.b64encode(buffer.getvalue()).decode("ascii")
