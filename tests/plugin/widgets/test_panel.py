import gc
import threading
import weakref

import numpy as np
import pytest
import tifffile
from phantoms import make_blobs, make_patchwork
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QFileDialog,
    QLabel,
    QPushButton,
    QSlider,
    QTableView,
)

import napari_basins as nb
from napari_basins.core.pipeline.presets import PRESETS
from napari_basins.io.label_files import read_labels
from napari_basins.plugin.widgets.controls.layout import Collapsible
from napari_basins.plugin.widgets.sections.curve import CurveSection, ScoreCurve

IMAGE, TRUTH = make_patchwork(4, 0, (96, 96))
LEFT_BUTTON = Qt.MouseButton.LeftButton


def find_widgets(gui, *widget_classes):
    return [widget for each in widget_classes for widget in gui.panel.findChildren(each)]


def test_run_slide_and_accept(gui):
    gui.click_button("run")
    assert "Open an image first" in gui.messages
    gui.viewer.add_image(IMAGE, name="a")
    gui.click_button("run")
    expected = nb.segment(IMAGE)
    assert np.array_equal(gui.preview.data, expected.labels())
    assert not gui.preview.editable
    gui["count"].setValue(7)
    gui.click_button("keep")
    gui["count"].setValue(2)
    assert np.array_equal(gui.viewer.layers["a labels"].data, expected.labels(7))
    assert np.array_equal(gui.preview.data, expected.labels(2))


def test_drag_updates_the_slice_and_its_release_the_volume(gui, qtbot):
    volume = make_patchwork(4, 0, (12, 40, 40))[0]
    gui.segment_image(volume)
    slider = gui["count"]
    z = gui.viewer.dims.current_step[0]
    qtbot.mousePress(slider, LEFT_BUTTON, pos=QPoint(slider.width() // 2, 5))
    expected = nb.segment(volume).labels(slider.value())
    assert np.array_equal(gui.preview.data[z], expected[z])
    assert not np.array_equal(gui.preview.data, expected)
    qtbot.mouseRelease(slider, LEFT_BUTTON)
    assert np.array_equal(gui.preview.data, expected)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1)])
def test_a_drag_draws_what_a_refresh_would(gui, order):
    gui.segment_image(make_patchwork(4, 0, (12, 30, 40))[0], count=2)
    gui.viewer.dims.order = order
    before = gui.viewer.screenshot(flash=False)
    gui.session.segmenter.set_count(4, is_dragging=True)
    during = gui.viewer.screenshot(flash=False)
    gui.preview.refresh()
    assert np.array_equal(during, gui.viewer.screenshot(flash=False))
    assert not np.array_equal(during, before)


def test_labels_are_exported_beside_the_image_in_the_chosen_format(gui, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE)
    gui.viewer.open(tmp_path / "a.tif", plugin="napari")
    gui.run_segmentation()
    gui.click_button("keep")
    for suffix in (".seg.nrrd", ".zip"):

        def accept_proposal(parent, title, proposed, filters, suffix=suffix):
            return proposed, next(text for text in filters.split(";;") if suffix in text)

        monkeypatch.setattr(QFileDialog, "getSaveFileName", accept_proposal)
        gui.click_button("export_labels")
        written = read_labels(tmp_path / f"a labels{suffix}", nb.read(tmp_path / "a.tif"))
        assert np.array_equal(written.data, gui.annotation.data)


def test_choosing_an_image_or_a_map_uncovers_the_image(gui):
    gui.segment_image(IMAGE, name="a")
    gui.viewer.add_image(IMAGE.T, name="b")
    for name, expected in (("a", ["a", "a preview"]), ("b", ["b"])):
        gui.choose_option("image", name)
        assert [layer.name for layer in gui.viewer.layers if layer.visible] == expected
    boundary_map = gui.viewer.add_image(IMAGE, name="walls")
    gui.viewer.layers.selection.active = gui.viewer.layers["b"]
    gui.choose_option("relief_map", "walls")
    assert not boundary_map.visible


def test_curve_moves_the_slider_and_exports(gui, qtbot, tmp_path):
    gui.segment_image(IMAGE)
    section = gui.panel.findChild(CurveSection)
    position = QPoint(round(section.plot.map_to_widget(9).x()), 60)
    qtbot.mouseClick(section.plot, LEFT_BUTTON, pos=position)
    assert gui["count"].value() == gui.preview.data.max() == 9
    for suffix, start in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("csv", b"count,F,F',Q")):
        section.export_curve(tmp_path / f"a.{suffix}")
        gui.wait_for_jobs()
        assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_each_preset_plots_what_its_suggestion_is_made_from(gui):
    gui.segment_image(make_blobs()[0])
    for name in PRESETS:
        gui.choose_option("preset", f"{name}:")
        assert gui.document.result.recipe == nb.Recipe.preset(name)
        assert (gui["plot_kind"].value == "curve") == (name == "classes"), name
    for kind in ("tree", "F, F'"):
        gui.choose_option("preset", "nuclei")
        gui.choose_option("plot_kind", kind)
        assert gui["plot_kind"].currentText().startswith(kind)
    assert not gui.messages


def test_stage_docks_share_their_state(gui):
    gui.viewer.add_image(IMAGE, name="a")
    for name in ("Basins", "Group", "Count", "Curve"):
        gui.open_dock(name)
    gui.session.segmenter.change_parameters(level=0)
    gui.click_button("find_basins")
    finest_count = gui.viewer.layers["a basins"].data.max()
    gui.session.segmenter.change_parameters(level=0.2)
    gui.click_button("group")
    assert 4 <= gui.viewer.layers["a basins"].data.max() < finest_count
    assert gui["count"].value() == gui.preview.data.max() == 4


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_nothing_is_clipped_at_340_pixels(gui, theme):
    gui.viewer.theme = theme
    gui.viewer.add_image(np.stack([IMAGE] * 3), channel_axis=0, name="a very long name " * 5)
    gui.panel.setFixedWidth(340)
    gui.click_button("run")
    assert gui.panel.content.sizeHint().height() <= 690  # what napari leaves of 768
    gui.click_button("keep")
    assert gui.panel.content.sizeHint().height() <= 690
    for group in gui.panel.findChildren(Collapsible):
        group.set_expanded(True)
    gui.wait_for_jobs()
    assert gui.panel.content.width() <= gui.panel.scroll_area.viewport().width()
    for widget in find_widgets(gui, QPushButton, QLabel):
        if not widget.isVisible():
            continue
        is_wrapped = isinstance(widget, QLabel) and widget.wordWrap()
        for text in widget.text().split() if is_wrapped else [widget.text()]:
            assert widget.fontMetrics().horizontalAdvance(text) <= widget.width(), text


def test_each_control_has_a_tooltip_and_each_step_one_primary_action(gui):
    for control in find_widgets(gui, QAbstractButton, QAbstractSpinBox, QComboBox, QSlider):
        parent = control.parentWidget()
        assert control.toolTip() or parent.toolTip() or isinstance(parent, QTableView), control
    buttons = gui.panel.findChildren(QPushButton)
    primary_texts = [button.text() for button in buttons if button.property("role") == "primary"]
    assert primary_texts == ["Open…", "Run", "Accept", "Measure", "Save…"]
    assert [button.text() for button in buttons].count("Save…") == 1


def test_styles_change_the_picture_but_not_the_labels(gui):
    gui.segment_image(IMAGE)
    labels = gui.preview.data.copy()
    pictures = []
    for style in ("outlines", "mean colours", "filled"):
        gui.choose_option("style", style)
        pictures.append(gui.viewer.screenshot(flash=False).tobytes())
        assert np.array_equal(gui.preview.data, labels)
    assert len(set(pictures)) == 3


def test_constant_image_disables_the_slider(gui):
    gui.segment_image(np.ones((20, 20)))
    assert (gui.preview.data == 1).all()
    assert not gui["count"].isEnabled()


def test_axes_are_shown_and_can_be_changed(gui, rng, qtbot):
    gui.segment_image(rng.random((3, 32, 32)))
    assert (gui["axes"].text(), gui.preview.data.shape) == ("CYX", (32, 32))
    gui["axes"].setText("zyx")
    qtbot.keyClick(gui["axes"], Qt.Key.Key_Return)
    gui.click_button("run")
    assert gui.preview.data.shape == (3, 32, 32)


def test_crop_to_the_view(gui):
    gui.viewer.add_image(np.zeros((2000, 2000)))
    gui.viewer.scene.camera.center = (500, 900)
    gui.viewer.scene.camera.zoom = 4
    gui.choose_option("crop", "current")
    crop = np.array(gui.document.source.crop)
    assert np.allclose(crop.mean(axis=1), (500.5, 900.5))
    assert np.allclose(np.ptp(crop, axis=1) * 4, (gui.canvas.height(), gui.canvas.width()), atol=2)


def test_scores_against_a_truth_layer(gui):
    gui.viewer.add_labels(TRUTH, name="truth")
    gui.segment_image(IMAGE)
    gui.open_dock("Compare")
    gui.click_button("compare")
    gui.click_button("plot_score")
    assert gui["Dice"].text() == f"{nb.compare(gui.preview.data, TRUTH)['Dice']:.3f}"
    scores = gui.document.extensions[ScoreCurve]
    assert scores.counts[np.argmax(scores.values)] == 4


def test_samples_segment(gui):
    for key in ("tissue", "coins", "nuclei"):
        gui.viewer.open_sample("napari-basins", key)
        gui.click_button("run")
        assert gui.viewer.layers[f"{key} preview"].data.max() >= 2
        gui.close_layers()


def test_opening_running_and_closing_leaks_nothing(gui):
    gui.viewer.window.remove_dock_widget(gui.dock)
    gui.dock = gui.panel = None
    references = []
    widget_counts = []
    thread_counts = []
    for _ in range(5):
        dock, _ = gui.open_dock("Segment")
        gui.segment_image(make_blobs((40, 40))[0])
        gui.click_button("keep")
        gui.click_button("measure")
        references.append(list(map(weakref.ref, (gui.document.result.basins, gui.annotation.data))))
        gui.close_layers()
        gui.viewer.window.remove_dock_widget(dock)
        del dock, _
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        widget_counts.append(len(QApplication.allWidgets()))
        thread_counts.append(threading.active_count())
    assert widget_counts[-1] <= widget_counts[1]
    assert thread_counts[-1] <= thread_counts[1]
    # napari keeps the last layer for its status bar.
    assert [reference() for pair in references[:-1] for reference in pair] == [None] * 8
