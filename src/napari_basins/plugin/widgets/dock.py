"""The base class of the dock widgets."""

from collections.abc import Iterable

from napari.components import ViewerModel
from qtpy import PYSIDE6
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QWidget

from ..session import Session
from .controls.layout import Collapsible, Column
from .controls.progress import ProgressPanel

DOCK_WIDTH = 340  # pixels

_STYLE_SHEET = """
QAbstractItemView::indicator:unchecked { border: 1px solid gray; }
QPushButton[role="step"], QPushButton[role="group"] { text-align: left; }
QPushButton[role="step"], QPushButton[role="step"]:checked {
    font-weight: bold; background: rgba(128, 128, 128, 50);
}
QPushButton[role="group"], QPushButton[role="group"]:checked { background: transparent; }
QPushButton[role="primary"] { font-weight: bold; color: white; background: #1f6fc0; }
QPushButton[role="primary"]:hover { background: #3585d6; }
"""


class Dock(Column):
    """Sections that scroll if the screen is small, above the progress of the session's jobs."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.session = Session.get(napari_viewer)
        self.content = Column(*self.create_sections(self.session))
        self.content.column.setContentsMargins(4, 2, 4, 2)
        self.content.column.addStretch()
        self.scroll_area = QScrollArea(widgetResizable=True)
        self.scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroll_area.setWidget(self.content)
        self.add_widgets(
            self.scroll_area,
            ProgressPanel(self.session.segmenter.runner),
            ProgressPanel(self.session.batch.runner, "cancel_batch"),
        )
        self.setStyleSheet(_STYLE_SHEET)
        self.setMinimumWidth(DOCK_WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        """Return the contents, from the top."""
        raise NotImplementedError

    def find_group(self, title: str) -> Collapsible:
        """Return the step or the group whose title ends in `title`."""
        return next(each for each in self.findChildren(Collapsible) if each.title.endswith(title))

    def changeEvent(self, event: QEvent) -> None:
        # napari leaves a closed dock's widget to the garbage collector, but PySide holds each
        # connected function, and so the widget, until Qt deletes it.
        if PYSIDE6 and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.deleteLater()
        super().changeEvent(event)

    def sizeHint(self) -> QSize:
        return QSize(DOCK_WIDTH, self.content.sizeHint().height())
