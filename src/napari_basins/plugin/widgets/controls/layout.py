"""Rows, forms and collapsible groups."""

from collections.abc import Iterable
from typing import cast

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFormLayout, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

SPACING = 4  # pixels
WIDE_LABEL_WIDTH = 116  # pixels


class Column(QWidget):
    """Widgets from top to bottom."""

    def __init__(self, *widgets: QWidget) -> None:
        super().__init__()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(SPACING)
        self.add_widgets(*widgets)

    def add_widgets(self, *widgets: QWidget) -> None:
        """Append widgets."""
        for widget in widgets:
            self.column.addWidget(widget)


class Collapsible(Column):
    """A header that shows or hides some widgets. A `primary_button` is always visible."""

    toggled = Signal(bool)

    def __init__(
        self, title: str, tooltip: str, *widgets: QWidget, primary_button: QWidget | None = None
    ) -> None:
        super().__init__()
        self.title = title
        self.content = Column(*widgets)
        self._header = QPushButton(toolTip=tooltip, checkable=True)
        self._header.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._header.setProperty("role", "step" if primary_button else "group")
        self._header.toggled.connect(self._show_state)
        buttons = [self._header, *([primary_button] if primary_button else [])]
        self._header_row = create_row(*buttons, stretch=0)
        self.add_widgets(self._header_row, self.content)
        self._show_state(False)

    def add_header_button(self, button: QWidget) -> None:
        """Add a button that is always visible, after the title."""
        cast(QHBoxLayout, self._header_row.layout()).insertWidget(1, button)

    def set_expanded(self, is_expanded: bool) -> None:
        """Show or hide the widgets."""
        self._header.setChecked(is_expanded)

    def _show_state(self, is_expanded: bool) -> None:
        self._header.setText(f"{'▾' if is_expanded else '▸'} {self.title}")
        self.content.setVisible(is_expanded)
        self.toggled.emit(is_expanded)


def create_row(*widgets: QWidget, stretch: int | None = None) -> QWidget:
    """Return widgets side by side; the one at the index `stretch` takes the spare width."""
    row = QWidget()
    layout = QHBoxLayout(row)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch))
    return row


def create_form(rows: Iterable[tuple[str, QWidget]], label_width: int = 60) -> QWidget:
    """Return labeled controls. Each label has the tooltip of its control."""
    form = QWidget()
    layout = QFormLayout(form)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for text, widget in rows:
        label = QLabel(text, toolTip=widget.toolTip())
        label.setMinimumWidth(max(label_width, label.sizeHint().width()))
        layout.addRow(label, widget)
    return form
