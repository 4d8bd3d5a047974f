"""Drives a real viewer through its widgets, for tests, benchmarks and screenshots."""

import numpy as np
from napari.utils.notifications import notification_manager
from pytestqt.qt_compat import qt_api
from pytestqt.qtbot import QtBot
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication, QWidget

from napari_basins.plugin.session import Session

NO_MODIFIER = Qt.KeyboardModifier.NoModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier
TIMEOUT = 240_000  # milliseconds; a job may have to compile its kernels


class SessionDriver:
    """Works through commands. A `ViewerModel` suffices, which is far quicker than a window."""

    def __init__(self, viewer, qtbot=None):
        qt_api.set_qt_api(None)
        self.viewer = viewer
        self.session = Session.get(viewer)
        self.qtbot = qtbot or QtBot(None)

    @property
    def document(self):
        return self.session.documents.active

    @property
    def annotation(self):
        return self.document.annotation

    @property
    def tracked(self):
        """The names and locks of the annotation."""
        return self.document.labels[self.annotation]

    @property
    def preview(self):
        return self.document.previews.get_layer("preview")

    @property
    def messages(self):
        return " ".join(str(record.message) for record in notification_manager.records)

    def wait_for_jobs(self):
        runners = self.session.runners.values()
        for _ in range(2):  # a timer of interval 0 may submit one more
            self.qtbot.wait(1)
            self.qtbot.waitUntil(lambda: all(each.is_idle for each in runners), timeout=TIMEOUT)

    def run_segmentation(self, count=None):
        self.session.segmenter.run()
        self.wait_for_jobs()
        if count is not None:
            self.session.segmenter.set_count(count)

    def segment_image(self, image, count=None, **settings):
        layer = self.viewer.add_image(image, **{"name": "a"} | settings)
        self.run_segmentation(count)
        return layer

    def save_workspace(self, path):
        self.session.saver.save_document(self.document, path)
        self.wait_for_jobs()

    def open_workspace(self, path):
        self.session.restorer.open_workspace(path)
        self.wait_for_jobs()

    def close_layers(self):
        self.viewer.layers.clear()
        self.wait_for_jobs()


class ViewerDriver(SessionDriver):
    """Works through the mouse, the keyboard and the docks. ``driver[name]`` is a widget."""

    def __init__(self, viewer, qtbot=None):
        super().__init__(viewer, qtbot)
        self.dock, self.panel = self.open_dock("Segment")

    def __getitem__(self, name):
        widget = self.viewer.window._qt_window.findChild(QWidget, name)
        assert widget is not None, f"No widget is named {name!r}."
        return widget

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas.native

    def open_dock(self, name):
        return self.viewer.window.add_plugin_dock_widget("napari-basins", name)

    def expand_groups(self, *titles):
        for title in titles:
            self.panel.find_group(title).set_expanded(True)
        self.wait_for_jobs()

    def click_button(self, name):
        self[name].click()
        self.wait_for_jobs()

    def choose_option(self, name, prefix):
        index = self[name].findText(prefix, Qt.MatchFlag.MatchStartsWith)
        assert index >= 0, f"{name} has no option {prefix!r}."
        self[name].setCurrentIndex(index)
        self.wait_for_jobs()

    def map_to_canvas(self, point):
        """Return where the canvas shows a pixel of the selected layer."""
        dims = self.viewer.dims
        camera = self.viewer.scene.camera
        world_point = self.viewer.layers.selection.active.data_to_world(point)
        displayed = np.take(world_point, np.subtract(dims.displayed[-2:], dims.ndim))
        y, x = (displayed - camera.center[-2:]) * camera.zoom
        return QPointF(x + self.canvas.width() / 2, y + self.canvas.height() / 2)

    def send_mouse_event(self, kind, point, is_down=False, modifiers=NO_MODIFIER):
        left = Qt.MouseButton.LeftButton
        none = Qt.MouseButton.NoButton
        position = self.map_to_canvas(point)
        button = none if kind == QEvent.Type.MouseMove else left
        event = QMouseEvent(kind, position, position, button, left if is_down else none, modifiers)
        QApplication.sendEvent(self.canvas, event)

    def move_mouse(self, point):
        self.send_mouse_event(QEvent.Type.MouseMove, point)
        self.qtbot.wait(20)  # vispy and napari drop moves that come too fast

    def drag_mouse(self, *points, modifiers=NO_MODIFIER):
        """Press at the first pixel, jump through the others, and release."""
        self.send_mouse_event(QEvent.Type.MouseButtonPress, points[0], True, modifiers)
        for point in points[1:]:
            self.qtbot.wait(20)
            self.send_mouse_event(QEvent.Type.MouseMove, point, True, modifiers)
        self.qtbot.wait(20)
        self.send_mouse_event(QEvent.Type.MouseButtonRelease, points[-1], False, modifiers)
        self.qtbot.wait(20)

    def scroll_with_shift(self, point, notch_count):
        position = self.map_to_canvas(point)
        deltas = QPoint(), QPoint(0, 120 * notch_count)
        phase = Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(
            position, position, *deltas, Qt.MouseButton.NoButton, SHIFT, phase, False
        )
        QApplication.sendEvent(self.canvas, event)

    def press_key(self, key, modifiers=NO_MODIFIER):
        self.qtbot.keyClick(self.canvas, key, modifiers)

    def press_undo(self):
        self.press_key("z", Qt.KeyboardModifier.ControlModifier)
