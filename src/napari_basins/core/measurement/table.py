"""The measurement table: one row for each label."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..image.multichannel import MultichannelImage
from ..image.validation import Spacing, check_mask_shape, validate_spacing
from ..regions.labels import relabel_sequential, validate_labels
from ..runtime.compilation import Array
from .intensity import measure_intensity
from .shape import Table, measure_geometry, measure_shape

if TYPE_CHECKING:
    import pandas as pd

_CSV_STATISTICS = ("mean", "std", "min", "max")


def measure_labels(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    nuclei: ArrayLike | None = None,
    thresholds: Mapping[str, float] | None = None,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
) -> pd.DataFrame:
    """Measure the size, position, shape and intensity of each label.

    Parameters
    ----------
    labels : ([Z,] Y, X) integer array
        Any numbering; 0 is left out.
    image : ([Z,] Y, X) array, with channels on any one further axis, optional
        Its NaN and infinite pixels enter no intensity. With one more axis than `labels` and no
        `channel_axis`, the last axis holds the channels, as in scikit-image.
    nuclei : ([Z,] Y, X) integer array, optional
        From `Result.get_nuclei`. Adds ``nucleus_*`` and ``cytoplasm_*`` columns.
    thresholds : mapping of str to float, optional
        Such as `Model.thresholds`. Adds the column ``positive``: whether each named column
        reaches its threshold.
    channel_axis, spacing
        As in `segment`.
    mask : ([Z,] Y, X) bool array, optional
        Pixels outside it belong to no label.

    Returns
    -------
    pandas.DataFrame
        One row for each label that is present, in the units of `spacing`. A column that
        `skimage.measure.regionprops_table` also has takes its name and definition. The others are
        ``intensity_sum`` and, in 3D, ``surface_area``.

    Examples
    --------
    >>> table = measure_labels([[1, 1, 0, 7]], [[10, 30, 0, 5]], spacing=2)
    >>> table[["label", "area", "intensity_mean"]]
       label  area  intensity_mean
    0      1   8.0            20.0
    1      7   4.0             5.0
    """
    import pandas as pd  # slow to import

    label_array = validate_labels(labels, None, "labels")
    if label_array.ndim not in (2, 3):
        raise ValueError(f"labels needs 2 or 3 axes, not shape {label_array.shape}.")
    if mask is not None:
        check_mask_shape(np.shape(mask), label_array.shape)
        label_array = label_array * np.asarray(mask, bool)
    multichannel = None
    if image is not None:
        if channel_axis is None and np.shape(image)[:-1] == label_array.shape:
            channel_axis = -1
        multichannel = MultichannelImage.from_array(image, channel_axis, spacing)
        validate_labels(label_array, multichannel.shape, "labels")
    nucleus_array = None if nuclei is None else validate_labels(nuclei, label_array.shape, "nuclei")
    table = measure_regions(label_array, multichannel, spacing=spacing, nuclei=nucleus_array)
    return pd.DataFrame(table | classify_rows(table, thresholds or {}))


def measure_regions(
    labels: Array,
    image: MultichannelImage | None = None,
    *,
    spacing: Spacing = None,
    nuclei: Array | None = None,
    origin: Array | int = 0,
) -> Table:
    """Return the columns of `measure_labels` for validated ([Z,] Y, X) `labels`.

    `spacing` is used only without an `image`. `origin` is the index of the first pixel in a larger
    image. A single plane is measured in 2D.
    """
    zyx_spacing = validate_spacing(spacing, labels.ndim) if image is None else image.spacing
    compact_labels, label_values = relabel_sequential(labels.reshape((1, *labels.shape)[-3:]))
    ndim = 2 if len(compact_labels) == 1 else 3
    axis_spacing = zyx_spacing[-ndim:]
    label_count = len(label_values) - 1

    table = {"label": label_values[1:]}
    table |= measure_geometry(
        compact_labels, axis_spacing, np.broadcast_to(origin, labels.ndim)[-ndim:]
    )
    table |= measure_shape(compact_labels, table["num_pixels"], axis_spacing)
    if image is not None:
        table |= measure_intensity(compact_labels, label_count, image)
    if nuclei is not None:
        is_nucleus = (nuclei == labels).reshape(compact_labels.shape)
        for compartment, is_inside in (("nucleus", is_nucleus), ("cytoplasm", ~is_nucleus)):
            part_labels = compact_labels * is_inside
            sizes = np.bincount(part_labels.ravel(), minlength=label_count + 1)[1:]
            columns = {"area": sizes * axis_spacing.prod()}
            if image is not None:
                columns |= measure_intensity(part_labels, label_count, image)
            table |= {f"{compartment}_{name}": column for name, column in columns.items()}
    return table


def classify_rows(table: Table, thresholds: Mapping[str, float]) -> Table:
    """Return the bool column "positive": whether each column in `thresholds` reaches its value.

    Of several thresholds, each also gets a column "positive_<name>". Without any, return nothing.
    """
    if missing_names := [name for name in thresholds if name not in table]:
        raise ValueError(
            f"thresholds names the column {missing_names[0]!r}, which the table lacks. "
            f"It has: {', '.join(table)}."
        )
    calls = {f"positive_{name}": table[name] >= value for name, value in thresholds.items()}
    if not calls:
        return {}
    return {"positive": np.all(list(calls.values()), axis=0)} | (calls if len(calls) > 1 else {})


def add_csv_columns(table: Table, unit: str | None) -> Table:
    """Return `table` after the plainly named columns that lead every CSV file.

    Those are "pixels", the area or volume with its `unit`, "z", "y", "x", and each channel's
    "mean", "std", "min" and "max", where channels count from 1.
    """
    ndim = 3 if "centroid-2" in table else 2
    size_name = ("area" if ndim == 2 else "volume") + (f" ({unit}{'²³'[ndim - 2]})" if unit else "")
    columns = {"label": table["label"], "pixels": table["num_pixels"], size_name: table["area"]}
    columns |= {name: table[f"centroid-{axis}"] for axis, name in enumerate("zyx"[-ndim:])}
    for name, column in table.items():
        statistic, _, channel = name.removeprefix("intensity_").partition("-")
        if statistic in _CSV_STATISTICS:
            columns[f"{statistic} {int(channel) + 1}" if channel else statistic] = column
    return columns | table
