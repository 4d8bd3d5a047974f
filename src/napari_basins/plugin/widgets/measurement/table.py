"""The table of the annotation's labels."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, QTimer, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from ....core.measurement.shape import Table
from ....core.measurement.table import classify_rows
from ....io.export.tables import save_table
from ...document.document import Change
from ...editing.annotation import Annotation
from ...editing.commands import AnnotationCommands
from ...jobs.notifications import run_command, show_info
from ...jobs.runner import Job, JobRunner
from ...measuring.tables import (
    FrameMeasurement,
    Measurement,
    add_label_properties,
    compute_series_table,
    snapshot_all_frames,
)
from ..controls.dialogs import ask_save_path
from ..controls.inputs import create_button, create_text_label
from ..controls.layout import create_row
from ..section import Section

_LABEL_COLUMN, _NAME_COLUMN, _LOCK_COLUMN = range(3)
_MEASUREMENT_DELAY = 400  # milliseconds after an edit
_MIN_TABLE_HEIGHT = 150  # pixels

_Role = Qt.ItemDataRole


class LabelTableModel(QAbstractTableModel):
    """The label, its name and lock, and its measurements. Only displayed rows are formatted."""

    def __init__(self) -> None:
        super().__init__()
        self.annotation: Annotation | None = None
        self.table: Table = {"label": np.empty(0, int)}
        self._titles: dict[str, str] = {}
        self._row_order = np.empty(0, int)
        self._sorting = _LABEL_COLUMN, Qt.SortOrder.AscendingOrder

    def set_table(
        self, annotation: Annotation | None, table: Table, titles: dict[str, str]
    ) -> None:
        """Show the columns that have `titles`, in the same sort order."""
        self.annotation = annotation
        self.table = {name: table[name] for name in ("label", *titles)}
        self._titles = titles
        self.sort(*self._sorting)

    def get_label(self, row: int) -> int:
        """Return the label in `row`."""
        return int(self.table["label"][self._row_order[row]])

    def find_row(self, label: int) -> int | None:
        """Return the row of `label`, if it has one."""
        rows = np.flatnonzero(self.table["label"][self._row_order] == label)
        return int(rows[0]) if len(rows) else None

    def rowCount(self, parent: Any = None) -> int:
        return len(self._row_order)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.table) + 2

    def headerData(self, section: int, orientation: Any, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return ["label", "name", "lock", *self._titles.values()][section]
        return None

    def flags(self, index: QModelIndex) -> Any:
        extra_flags = {
            _NAME_COLUMN: Qt.ItemFlag.ItemIsEditable,
            _LOCK_COLUMN: Qt.ItemFlag.ItemIsUserCheckable,
        }
        return super().flags(index) | extra_flags.get(index.column(), Qt.ItemFlag.NoItemFlags)

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        if not self.annotation:
            return None
        tracked = self.annotation.tracked
        label = self.get_label(index.row())
        column = index.column()
        if role == _Role.DecorationRole and column == _LABEL_COLUMN:
            return QColor.fromRgbF(*tracked.layer.colormap.map(label)[:3].tolist())
        if role == _Role.CheckStateRole and column == _LOCK_COLUMN:
            return Qt.CheckState.Checked if label in tracked.locked else Qt.CheckState.Unchecked
        if role not in (_Role.DisplayRole, _Role.EditRole) or column == _LOCK_COLUMN:
            return None
        if column in (_LABEL_COLUMN, _NAME_COLUMN):
            return tracked.names.get(label, "") if column == _NAME_COLUMN else str(label)
        value = list(self.table.values())[column - 2][self._row_order[index.row()]]
        if isinstance(value, np.bool):
            return "yes" if value else "no"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    def setData(self, index: QModelIndex, value: Any, role: int = _Role.EditRole) -> bool:
        if not self.annotation:
            return False
        if index.column() == _LOCK_COLUMN:
            self.annotation.tracked.toggle_lock(self.get_label(index.row()))
        else:
            self.annotation.tracked.set_name(self.get_label(index.row()), value)
        self.dataChanged.emit(index, index)
        return True

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = column, order
        keys = self.table["label"]
        if self.annotation and 0 < column < self.columnCount():
            tracked = self.annotation.tracked
            columns = add_label_properties(self.table, tracked.names, tracked.locked)
            keys = list(columns.values())[column]
        self.beginResetModel()
        step = 1 if order == Qt.SortOrder.AscendingOrder else -1
        self._row_order = np.argsort(keys, kind="stable")[::step]
        self.endResetModel()


class TableSection(Section):
    """While it is visible, measures the displayed frame shortly after each change."""

    measured = Signal()  # `measurement` was replaced

    def __init__(
        self, commands: AnnotationCommands, runner: JobRunner, saving_runner: JobRunner
    ) -> None:
        super().__init__(commands.documents)
        self._commands = commands
        self._runner = runner
        self._saving_runner = saving_runner
        self._is_following_layer = False
        self._timer = QTimer(self, singleShot=True, interval=_MEASUREMENT_DELAY)
        self._timer.timeout.connect(self._measure_if_visible)
        self.measurement: Measurement | None = None
        self.model = LabelTableModel()
        self.view = _create_table_view(self.model)
        self.view.selectionModel().currentRowChanged.connect(self._on_row_selected)
        self._summary = create_text_label(name="label_count")
        export = create_button(
            "Export table…", "Write all frames' rows as CSV.", self._ask_to_export, "export_table"
        )
        self.add_widgets(self.view, create_row(self._summary, export, stretch=0))
        self.setSizePolicy(self.view.sizePolicy())
        commands.annotation_replaced.connect(self._follow_annotation)
        self.observe(Change.LABELS | Change.SOURCE, self._schedule_measurement)
        self.observe(Change.THRESHOLDS, self._show_rows)
        self._follow_annotation()

    def measure_labels(self) -> None:
        """Measure the displayed frame of the annotation in the background."""
        annotation = self._commands.require_annotation(may_create=False)
        self._timer.stop()
        if (frame_index := annotation.find_frame_index()) is None:
            self._clear_table()
            return
        frame = FrameMeasurement.from_layer(self.document, annotation.layer, frame_index)
        # The job makes its own copy, as that takes long. An edit in the meantime measures again.
        on_done = partial(self._show_measurement, annotation)
        self._runner.submit(Job(lambda: frame.copy_labels().measure_labels(), on_done, id(self)))

    def export_table(self, path: Path) -> None:
        """Measure all frames in the background, and write a CSV file."""
        annotation = self._commands.require_annotation(may_create=False)
        frames = snapshot_all_frames(self.document, annotation.layer)
        names = dict(annotation.tracked.names)
        locked = set(annotation.tracked.locked)
        thresholds = dict(self.document.thresholds)
        parents = annotation.tracked.parents

        def write_table() -> None:
            table = compute_series_table(frames, thresholds, parents)
            save_table(add_label_properties(table, names, locked), path)

        self._saving_runner.submit(Job(write_table, lambda _: show_info(f"Saved {path.name}.")))

    def showEvent(self, event: Any) -> None:
        self._schedule_measurement()

    def _ask_to_export(self) -> None:
        name = self._commands.require_annotation(may_create=False).layer.name
        proposed = self.document.directory / name
        if path := ask_save_path(self, "Export the table", proposed, "Table (*.csv)"):
            self.export_table(path)

    def _follow_annotation(self) -> None:
        self._clear_table()
        if annotation := self._commands.annotation:
            annotation.label_selected.connect(self._select_row)
            annotation.frame_changed.connect(self._schedule_measurement)
            self._schedule_measurement()

    def _schedule_measurement(self) -> None:
        self._timer.start()

    def _measure_if_visible(self) -> None:
        if self._commands.annotation and self.isVisible():
            run_command(self.measure_labels)

    def _clear_table(self) -> None:
        self._runner.cancel_jobs(id(self))
        self._show_measurement(None, None)

    def _show_measurement(
        self, annotation: Annotation | None, measurement: Measurement | None
    ) -> None:
        if annotation and self.view.state() == QTableView.State.EditingState:
            self._schedule_measurement()  # a reset would discard the name that is being typed
            return
        self.measurement = measurement
        self.model.annotation = annotation
        self._show_rows()
        self.measured.emit()

    def _show_rows(self) -> None:
        measurement = self.measurement
        table = measurement.table if measurement else {"label": np.empty(0, int)}
        titles = measurement.titles if measurement else {}
        thresholds = self.document.thresholds
        if thresholds and thresholds.keys() <= table.keys():
            table = table | classify_rows(table, thresholds)
            titles = {"positive": "positive"} | titles
        self.model.set_table(self.model.annotation, table, titles)
        self._summary.setText(f"Labels: {len(table['label']):,}")
        self._select_row()

    def _select_row(self) -> None:
        if annotation := self.model.annotation:
            self._is_following_layer = True
            if (row := self.model.find_row(annotation.layer.selected_label)) is None:
                self.view.clearSelection()
            else:
                self.view.selectRow(row)
            self._is_following_layer = False

    def _on_row_selected(self, index: QModelIndex) -> None:
        annotation = self.model.annotation
        if annotation and index.isValid() and not self._is_following_layer:
            run_command(annotation.center_label, self.model.get_label(index.row()))


def _create_table_view(model: LabelTableModel) -> QTableView:
    view = QTableView(objectName="table", minimumHeight=_MIN_TABLE_HEIGHT)
    view.setToolTip("Click a row to go to its label. Double-click a name to change it.")
    view.setModel(model)
    view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    view.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().lineSpacing() + 6)
    view.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    view.horizontalHeader().setResizeContentsPrecision(0)
    view.setSortingEnabled(True)
    view.sortByColumn(_LABEL_COLUMN, Qt.SortOrder.AscendingOrder)
    return view
