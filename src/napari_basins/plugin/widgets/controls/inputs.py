"""Buttons, drop-down lists and labels."""

from collections.abc import Callable, Iterable
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QLabel,
    QPushButton,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
)

from ...jobs.notifications import run_command


class ValueComboBox(QComboBox):
    """A drop-down list of Python values. Only the user's own choice reaches `on_choice`."""

    def __init__(
        self, tooltip: str, on_choice: Callable[[Any], object] | None = None, name: str = ""
    ) -> None:
        super().__init__(toolTip=tooltip, objectName=name)
        self._values: list[Any] = []
        self._on_choice = on_choice
        self._applied_index = -1
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(4)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.currentIndexChanged.connect(self._report_choice)

    @property
    def value(self) -> Any:
        """The chosen value, or None."""
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_options(self, options: Iterable[tuple[str, Any]], current: Any) -> None:
        """Replace the list by pairs of text and value."""
        pairs = list(options)
        self._values = [value for _, value in pairs]
        self._applied_index = self._values.index(current) if current in self._values else -1
        with QSignalBlocker(self):
            self.clear()
            self.addItems([text for text, _ in pairs])
            self.setCurrentIndex(self._applied_index)

    def paintEvent(self, event: Any) -> None:
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        field = self.style().subControlRect(
            QStyle.ComplexControl.CC_ComboBox, option, QStyle.SubControl.SC_ComboBoxEditField, self
        )
        option.currentText = self.fontMetrics().elidedText(
            option.currentText, Qt.TextElideMode.ElideMiddle, field.width()
        )
        with QStylePainter(self) as painter:
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # scrolling the panel must not change a choice

    def _report_choice(self, index: int) -> None:
        if self._on_choice and not run_command(self._on_choice, self.value):
            with QSignalBlocker(self):
                self.setCurrentIndex(self._applied_index)
        self._applied_index = self.currentIndex()


def list_layer_options(layers: Iterable[Any]) -> list[tuple[str, Any]]:
    """Return layers as the options of a `ValueComboBox`."""
    return [(layer.name, layer) for layer in layers]


def create_button(
    text: str, tooltip: str, command: Callable[[], object], name: str = ""
) -> QPushButton:
    """Return a button that calls `command`, and shows its refusal as a notification."""
    button = QPushButton(text, toolTip=tooltip, objectName=name)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # or Space, held to pan, would press it again
    button.clicked.connect(lambda: run_command(command))
    return button


def create_check_box(
    text: str, tooltip: str, command: Callable[[bool], object], name: str = ""
) -> QCheckBox:
    """Return a check box that passes its state to `command` when the user clicks it."""
    check_box = QCheckBox(text, toolTip=tooltip, objectName=name)
    check_box.clicked.connect(lambda is_checked: run_command(command, is_checked))
    return check_box


def create_text_label(text: str = "", name: str = "") -> QLabel:
    """Return a label that wraps its text, and never interprets it as markup."""
    label = QLabel(text, objectName=name, wordWrap=True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setMinimumWidth(1)
    return label
