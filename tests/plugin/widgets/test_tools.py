import csv

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Labels
from phantoms import make_blobs
from viewer_driver import SHIFT

from napari_basins.plugin.editing.toolbox import LOCK_KEY, NEW_LABEL_KEY, TOOLS
from napari_basins.plugin.teaching.review import NEXT_KEY, NO_KEY, YES_KEY
from napari_basins.plugin.widgets.measurement.table import TableSection

STRIPES = np.array([1, 2, 3, 4]).repeat(16) * np.ones((6, 40, 1), int)
GEOMETRIES = [
    ({}, (0, 1, 2)),
    ({"scale": (5, 0.5, 0.5), "translate": (3, -20, 7)}, (0, 1, 2)),
    ({"affine": np.diag([1, 1, -1, 1])}, (0, 1, 2)),
    ({"scale": (5, 0.5, 0.5)}, (1, 0, 2)),
]


@pytest.fixture
def stripes(gui):
    """An empty annotation on four basins side by side."""
    gui.segment_image(50.0 * STRIPES[0], count=4)
    gui.click_button("new")
    return gui.annotation


def get_stripe_labels(layer):
    return layer.data.reshape(-1, 64)[0, 8::16].tolist()


def test_brush_detach_erase_and_lock(gui, stripes):
    gui.press_key("q")
    center = gui.viewer.scene.camera.center
    gui.drag_mouse((20, 2), (20, 60))
    assert (stripes.data == 1).all()
    assert gui.viewer.scene.camera.center == center
    gui.press_key("h")
    gui.drag_mouse((20, 24))
    assert get_stripe_labels(stripes) == [1, 2, 1, 1]
    gui.press_undo()
    assert (stripes.data == 1).all()
    gui.press_undo()
    assert not stripes.data.any()

    gui.click_button("brush")
    gui.drag_mouse((20, 8), (20, 24))
    gui.press_key("u")
    gui.press_key("n")
    gui.drag_mouse((20, 8), (20, 56))
    assert get_stripe_labels(stripes) == [1, 1, 2, 2]
    gui.drag_mouse((20, 8), (20, 40), modifiers=SHIFT)
    assert get_stripe_labels(stripes) == [1, 1, 0, 2]


def test_highlight_follows_the_mouse_and_grows_with_the_wheel(gui, stripes):
    gui["count"].setValue(2)
    gui.click_button("brush")
    gui.move_mouse((20, 8))
    highlight = gui.viewer.layers["a highlight"]
    zoom = gui.viewer.scene.camera.zoom
    assert get_stripe_labels(highlight) == [1, 0, 0, 0]
    gui.scroll_with_shift((20, 8), 1)
    assert get_stripe_labels(highlight) == [1, 1, 0, 0]
    assert gui.viewer.scene.camera.zoom == zoom
    gui.drag_mouse((20, 8))
    assert get_stripe_labels(stripes) == [1, 1, 0, 0]


def test_pick_accept_merge_split_and_delete(gui, stripes):
    a, b, _, d = get_stripe_labels(gui.preview)
    gui.click_button("pick")
    gui.drag_mouse((20, 24))
    assert np.array_equal(stripes.data, b * (STRIPES[0] == 2))
    gui.choose_option("accept_mode", "fill")
    gui.click_button("keep")
    assert np.array_equal(stripes.data, gui.preview.data)
    gui.press_key("w")
    gui.drag_mouse((20, 8))
    gui.drag_mouse((20, 24))
    gui.drag_mouse((20, 56), (20, 40))
    assert np.array_equal(stripes.data, np.take([0, a, a, d, d], STRIPES[0]))
    gui.press_key("g")
    gui.drag_mouse((20, 40), (20, 56))
    gui.drag_mouse((20, 8))
    labels = get_stripe_labels(stripes)
    assert np.array_equal(stripes.data, np.take([0, *labels], STRIPES[0]))
    assert (len(set(labels)), a in labels[:2], labels[2]) == (4, True, d)
    gui.press_key("k")
    gui.drag_mouse((20, 56))
    assert np.array_equal(stripes.data == 0, STRIPES[0] == 4)


@pytest.mark.parametrize(("geometry", "order"), GEOMETRIES)
def test_click_edits_what_is_under_the_cursor(gui, geometry, order):
    gui.segment_image(50.0 * STRIPES, **geometry)
    gui.click_button("brush")
    gui.viewer.dims.order = order
    gui.viewer.reset_view()
    gui.viewer.dims.point = gui.annotation.data_to_world((2, 20, 8))
    gui.drag_mouse((2, 20, 8))
    assert np.array_equal(gui.annotation.data, STRIPES == 1)
    gui.click_button("slice_only")
    gui.drag_mouse((2, 20, 56))
    is_displayed = np.indices(STRIPES.shape)[order[0]] == (2, 20)[order[0]]
    assert np.array_equal(gui.annotation.data, (STRIPES == 1) | ((STRIPES == 4) & is_displayed))


def test_undo_outlives_the_slider_and_a_rerun_and_a_3d_click_merges(gui):
    gui.segment_image(50.0 * STRIPES, count=4)
    gui.click_button("keep")
    layer = gui.annotation
    original = layer.data.copy()
    a, b, c, d = get_stripe_labels(layer)
    layer.paint((2, 20, 56), a)
    gui.click_button("merge")
    gui.viewer.dims.ndisplay = 3
    gui.drag_mouse((2, 20, 24))
    gui.drag_mouse((2, 20, 8))
    assert get_stripe_labels(layer) == [b, b, c, d]
    gui["count"].setValue(2)
    gui.session.segmenter.change_parameters(level=0.2)
    gui.click_button("run")
    gui.press_undo()
    gui.press_undo()
    assert np.array_equal(layer.data, original)


def test_full_uint8_labels_of_another_tool_are_widened(gui, stripes):
    layer = gui.viewer.add_labels(np.where(STRIPES[0] > 2, 255, 0).astype(np.uint8), name="other")
    gui.choose_option("annotation", "other")
    gui.click_button("split")
    gui.drag_mouse((20, 40), (20, 56))
    assert get_stripe_labels(layer) == [0, 0, 255, 256]
    gui.press_undo()
    assert get_stripe_labels(layer) == [0, 0, 255, 255]


def test_reopened_dock_doubles_no_callback(gui, stripes):
    gui.expand_groups("Correct")
    gui.click_button("brush")
    callbacks = list(stripes.mouse_drag_callbacks)
    gui.viewer.window.remove_dock_widget(gui.dock)
    assert stripes.mouse_pan
    gui.open_dock("Annotate")
    assert stripes.mouse_drag_callbacks == callbacks
    gui.viewer.layers.remove(stripes)
    gui.click_button("brush")
    gui.drag_mouse((20, 8))
    assert get_stripe_labels(gui.annotation) == [1, 0, 0, 0]


def test_each_frame_needs_its_own_run(gui):
    gui.segment_image(50.0 * STRIPES, axis_labels=["t", "y", "x"])
    gui.click_button("brush")
    gui.viewer.dims.set_point(0, 5)
    gui.drag_mouse((5, 20, 8))
    assert "another frame" in gui.messages
    gui.click_button("run")
    gui.drag_mouse((5, 20, 8))
    assert gui.annotation.data.any(axis=(1, 2)).tolist() == [0, 0, 0, 0, 0, 1]


def test_seed_preview_follows_each_stroke(gui):
    image, truth = make_blobs()
    gui.segment_image(image)
    gui.click_button("add_seed")
    gui.drag_mouse(np.argwhere(truth == 6).mean(axis=0))
    gui.wait_for_jobs()
    preview = gui.viewer.layers["a seed preview"]
    assert ((preview.data == 2) == (truth == 6)).mean() > 0.995
    gui.press_undo()
    gui.wait_for_jobs()
    assert not preview.data.any()
    gui.drag_mouse(np.argwhere(truth == 7).mean(axis=0))
    gui.click_button("add_background_seed")
    gui.drag_mouse((3, 3))
    gui.click_button("keep")
    assert (gui.annotation.data == 2 * (truth == 7)).mean() > 0.995


def test_table_follows_selects_and_exports(gui, tmp_path):
    labels = np.zeros((6, 20, 20), np.uint8)
    labels[4:, 10:14, 2:6] = 7
    labels[0, 0, 0] = 3
    gui.viewer.add_image(labels * 2.0, scale=(5, 0.5, 0.5))
    layer = gui.viewer.add_labels(labels, scale=(5, 0.5, 0.5))
    section = gui.panel.findChild(TableSection)
    gui.click_button("measure")
    section.view.selectRow(1)
    assert (layer.selected_label, gui.viewer.dims.point[0]) == (7, 20)
    layer.selected_label = 3
    assert section.view.currentIndex().row() == 0
    section.model.setData(section.model.index(1, 1), "=A1")
    section.export_table(tmp_path / "a.csv")
    gui.wait_for_jobs()
    row = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))[1]
    expected = {"name": "'=A1", "pixels": "32", "volume": "40.0", "mean": "14.0"}
    assert expected.items() <= row.items()


def test_no_shortcut_collides_with_napari(gui):
    napari_keys = {str(key) for provider in (Labels, ViewerModel) for key in provider.class_keymap}
    assert {"P", "M"} <= napari_keys
    keys = [LOCK_KEY, NEW_LABEL_KEY, NEXT_KEY, YES_KEY, NO_KEY]
    keys += [tool.key for tool in TOOLS.values()]
    assert len(set(keys) - napari_keys) == len(keys)
