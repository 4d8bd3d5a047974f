"""The histogram of one measurement, on which objects are selected or called positive."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from napari.components import ViewerModel
from napari.utils.colormaps import CyclicLabelColormap

from ....core.measurement.table import classify_rows
from ....core.runtime.compilation import Array
from ...document.document import Change
from ...jobs.runner import JobRunner
from ...layers.layer_list import set_visible
from ...layers.previews import Previews
from ..controls.inputs import ValueComboBox, create_button, create_text_label
from ..controls.layout import create_row
from ..controls.plot import Plot
from ..section import Section
from .table import TableSection

_SELECTION_ROLE = "selection"
_SELECTION_COLORS = [[0, 0, 0, 0], [0.25, 0.25, 0.25, 1], [1, 0.85, 0, 1]]  # none, other, selected
_BIN_COUNT_RANGE = (8, 40)
_MIN_DRAG_FRACTION = 0.015  # of the histogram's width; a shorter drag is a click
_HELP = "Drag to set a threshold. Click a bar to see its objects."


class HistogramSection(Section):
    """While it is visible, marks the selected or positive objects in a preview layer."""

    def __init__(self, viewer: ViewerModel, table: TableSection, runner: JobRunner) -> None:
        super().__init__(table.documents)
        self._table = table
        self._column = "area"
        self._bin_edges = np.zeros(2)
        self._press_value: float | None = None
        self._is_dragging = False
        self._previews: Previews | None = None
        self._columns = ValueComboBox("The measurement.", self._choose_column, "histogram_column")
        self._clear = create_button(
            "Clear", "Remove the thresholds.", partial(self._set_thresholds, {}), "clear_thresholds"
        )
        self.plot = Plot(viewer, runner, _HELP)
        self.plot.setObjectName("histogram")
        self.plot.picked.connect(self._on_picked)
        self._summary = create_text_label(name="histogram_summary")
        self.add_widgets(
            create_row(self._columns, self._clear, stretch=0), self.plot, self._summary
        )
        table.measured.connect(self._show_measurement)
        self.observe(Change.THRESHOLDS, self._show_thresholds)

    def showEvent(self, event: Any) -> None:
        self._show_measurement()

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous():
            self._mark_objects(None)

    def _get_values(self) -> Array | None:
        measurement = self._table.measurement
        return measurement.table.get(self._column) if measurement else None

    def _choose_column(self, column: str) -> None:
        self._column = column
        self._show_measurement()

    def _show_measurement(self) -> None:
        if not self.isVisible():
            return
        titles = self._table.measurement.titles if self._table.measurement else {}
        if titles and self._column not in titles:
            self._column = next(iter(titles))
        self._columns.set_options(((title, name) for name, title in titles.items()), self._column)
        values = self._get_values()
        if values is None or not np.isfinite(values).any():
            self.plot.show_message("Press Measure.")
        else:
            values = values[np.isfinite(values)]
            bin_count = int(np.clip(2 * np.sqrt(len(values)), *_BIN_COUNT_RANGE))
            counts, self._bin_edges = np.histogram(values.astype(np.float32), bin_count)
            self.plot.show_figure(partial(_draw_histogram, counts, self._bin_edges))
        self._show_thresholds()

    def _show_thresholds(self) -> None:
        measurement = self._table.measurement
        thresholds = self.document.thresholds
        self._clear.setVisible(bool(thresholds))
        self.plot.move_cursor(thresholds.get(self._column, np.nan))
        if not (measurement and thresholds and thresholds.keys() <= measurement.table.keys()):
            self._summary.setText(_HELP)
            self._mark_objects(None)
            return
        is_positive = classify_rows(measurement.table, thresholds)["positive"]
        rules = (f"{measurement.titles.get(n, n)} ≥ {value:.4g}" for n, value in thresholds.items())
        self._summary.setText(f"{_format_share(is_positive)} are positive: {', '.join(rules)}")
        self._mark_objects(is_positive)

    def _on_picked(self, value: float, is_pressed: bool) -> None:
        if self._press_value is None:
            self._press_value = value
        distance = abs(value - self._press_value)
        self._is_dragging |= bool(distance > _MIN_DRAG_FRACTION * np.ptp(self._bin_edges))
        if self._is_dragging:
            self._set_thresholds({**self.document.thresholds, self._column: float(f"{value:.4g}")})
        elif not is_pressed:
            self._select_bar(value)
        if not is_pressed:
            self._press_value = None
            self._is_dragging = False

    def _set_thresholds(self, thresholds: dict[str, float]) -> None:
        self.document.thresholds = thresholds
        self.document.mark_modified(Change.THRESHOLDS)

    def _select_bar(self, value: float) -> None:
        if (values := self._get_values()) is None:
            return
        inner_edges = self._bin_edges[1:-1]
        index = np.digitize(value, inner_edges)
        is_selected = np.isfinite(values) & (np.digitize(np.float32(values), inner_edges) == index)
        low, high = self._bin_edges[index : index + 2]
        self._summary.setText(f"{_format_share(is_selected)} are from {low:.4g} to {high:.4g}")
        self._mark_objects(is_selected)

    def _mark_objects(self, is_selected: Array | None) -> None:
        """Show which rows of the table are selected; None removes the layer."""
        measurement = self._table.measurement
        is_shown = is_selected is not None and measurement is not None and self.isVisible()
        previews = self.document.previews if is_shown else None
        if self._previews and self._previews is not previews:
            self._previews.hide_layer(_SELECTION_ROLE)
        self._previews = previews
        if previews and measurement and is_selected is not None:
            layer = previews.show_lut(
                _SELECTION_ROLE,
                np.r_[0, 1 + is_selected],
                measurement.rows,
                measurement.region,
                colormap=CyclicLabelColormap(colors=_SELECTION_COLORS),
                opacity=0.8,
            )
            set_visible(layer, True)


def _draw_histogram(counts: Array, bin_edges: Array, axes: Axes) -> None:
    axes.bar(bin_edges[:-1], counts, 0.9 * np.diff(bin_edges), align="edge")
    axes.set_ylabel("objects")
    axes.locator_params(axis="x", nbins=5)
    axes.locator_params(axis="y", integer=True)


def _format_share(is_selected: Array) -> str:
    count = int(is_selected.sum())
    return f"{count:,} of {len(is_selected):,} ({count / max(len(is_selected), 1):.1%})"
