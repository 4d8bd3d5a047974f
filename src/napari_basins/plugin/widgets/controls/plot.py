"""A matplotlib plot in napari's theme, which is rendered off the main thread."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from napari.components import ViewerModel
from napari.utils.theme import get_theme
from qtpy.QtCore import QPointF, QRectF, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QImage, QPainter
from qtpy.QtWidgets import QWidget

from ...jobs.runner import Job, JobRunner

type DrawFunction = Callable[[Axes], object]

_LINE_COLORS = ["#3d9be9", "#2fb98a", "#f0a030", "#d66bd0", "#e85555"]
_HEIGHT = 134  # pixels
_MARGINS = (52, 32, 8, 18)  # pixels: left, bottom, right and top
_DPI = 100


class _Rendering(NamedTuple):
    image: QImage
    data_to_pixels: Any  # a frozen transform, to device pixels from the bottom left


class Plot(QWidget):
    """A picture with a cursor line, which moves without a redraw.

    All plots must share one `runner`, because matplotlib's style is global.
    """

    picked = Signal(float, bool)  # a data coordinate, and whether the button is still down

    def __init__(self, viewer: ViewerModel, runner: JobRunner, tooltip: str) -> None:
        super().__init__(toolTip=tooltip)
        self.setMinimumHeight(_HEIGHT)
        self._viewer = viewer
        self._runner = runner
        self._draw: DrawFunction | None = None
        self._message = ""
        self._rendering: _Rendering | None = None
        self._cursor_axis = 0
        self._cursor_value = float("nan")
        self._render_timer = QTimer(self, singleShot=True, interval=0)
        self._render_timer.timeout.connect(self._submit_rendering)
        viewer.events.theme.connect(self._schedule_rendering)

    def show_figure(self, draw: DrawFunction, cursor_axis: int = 0) -> None:
        """Plot what `draw` draws, in a job. The cursor moves along x (0) or y (1)."""
        self._draw = draw
        self._cursor_axis = cursor_axis
        self._schedule_rendering()

    def show_message(self, text: str) -> None:
        """Replace the picture by `text`."""
        self._draw = self._rendering = None
        self._message = text
        self.update()

    def move_cursor(self, value: float) -> None:
        """Put the cursor at a data coordinate; outside the axes it is hidden."""
        self._cursor_value = value
        self.update()

    def map_to_widget(self, value: float) -> QPointF | None:
        """Return the position of the data point (value, value), once there is a picture."""
        if self._rendering is None:
            return None
        image = self._rendering.image
        x, y = self._rendering.data_to_pixels.transform((value, value))
        return QPointF(x, image.height() - y) / image.devicePixelRatio()

    def sizeHint(self) -> QSize:
        return QSize(280, _HEIGHT)

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            painter.setPen(self._get_theme_color("text"))
            if not self._rendering or (point := self.map_to_widget(self._cursor_value)) is None:
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self._message)
                return
            painter.drawImage(0, 0, self._rendering.image)
            left, bottom, right, top = _MARGINS
            area = QRectF(self.rect()).adjusted(left, top, -right, -bottom)
            if self._cursor_axis == 0 and area.left() <= point.x() <= area.right():
                painter.drawLine(QPointF(point.x(), area.top()), QPointF(point.x(), area.bottom()))
            elif self._cursor_axis == 1 and area.top() <= point.y() <= area.bottom():
                painter.drawLine(QPointF(area.left(), point.y()), QPointF(area.right(), point.y()))

    def resizeEvent(self, event: Any) -> None:
        self._schedule_rendering()

    def showEvent(self, event: Any) -> None:
        self._schedule_rendering()

    def mousePressEvent(self, event: Any) -> None:
        self._emit_picked(event, is_dragging=True)

    def mouseMoveEvent(self, event: Any) -> None:
        self._emit_picked(event, is_dragging=True)

    def mouseReleaseEvent(self, event: Any) -> None:
        self._emit_picked(event, is_dragging=False)

    def _emit_picked(self, event: Any, is_dragging: bool) -> None:
        if self._rendering and Qt.MouseButton.LeftButton in event.buttons() | event.button():
            image = self._rendering.image
            position = event.position() * image.devicePixelRatio()
            pixel = position.x(), image.height() - position.y()
            point = self._rendering.data_to_pixels.inverted().transform(pixel)
            self.picked.emit(point[self._cursor_axis], is_dragging)

    def _get_theme_color(self, name: str) -> QColor:
        return QColor(*getattr(get_theme(self._viewer.theme), name).as_rgb_tuple()[:3])

    def _schedule_rendering(self) -> None:
        self._render_timer.start()

    def _submit_rendering(self) -> None:
        if self._draw and self.isVisible():
            size = self.width(), self.height()
            color = self._get_theme_color("text").name()
            render = partial(_render_figure, self._draw, size, self.devicePixelRatioF(), color)
            job = Job(render, self._store_rendering, id(self), is_incremental=True)
            self._runner.submit(job)

    def _store_rendering(self, rendering: _Rendering) -> None:
        if self._draw:
            self._rendering = rendering
            self.update()


def _render_figure(
    draw: DrawFunction, size: tuple[int, int], pixel_ratio: float, text_color: str
) -> _Rendering:
    color_keys = ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"]
    style: Any = {
        **dict.fromkeys(color_keys, text_color),
        **dict.fromkeys(["axes.spines.top", "axes.spines.right"], False),
        **dict.fromkeys(["axes.labelpad", "xtick.major.pad", "ytick.major.pad"], 2),
        **dict.fromkeys(["axes.facecolor", "figure.facecolor"], "none"),
        "axes.prop_cycle": cycler(color=_LINE_COLORS),
        "font.size": 7.5,
    }
    width, height = size
    left, bottom, right, top = _MARGINS
    bounds = np.divide((left, bottom, width - left - right, height - bottom - top), size * 2)
    with rc_context(style):
        figure = Figure((width / _DPI, height / _DPI), _DPI * pixel_ratio)
        canvas = FigureCanvasAgg(figure)
        axes = figure.add_axes(tuple(bounds))
        draw(axes)
        canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    image = QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGBA8888)
    image = image.copy()
    image.setDevicePixelRatio(pixel_ratio)
    return _Rendering(image, axes.transData.frozen())
