import csv
from dataclasses import replace

import numpy as np
import pytest
from phantoms import make_patchwork

from napari_basins.core.annotation.cleanup import merge_labels, renumber_labels
from napari_basins.plugin.editing.commands import AcceptMode
from napari_basins.plugin.widgets.measurement.table import TableSection

IMAGE = make_patchwork(4, 0, (48, 48))[0]
SERIES = np.stack([IMAGE, IMAGE.T, IMAGE[::-1]])


def delete_label(driver, label):
    driver.session.commands.perform_edit(lambda editor: merge_labels(editor, label, 0))


def test_each_frame_is_accepted_edited_and_exported_separately(driver, tmp_path):
    commands = driver.session.commands
    driver.viewer.add_image(SERIES, axis_labels=list("tyx"))
    expected = np.zeros(SERIES.shape, int)
    for frame in (0, 2):
        driver.viewer.dims.set_point(0, frame)
        driver.run_segmentation(count=3)
        expected[frame] = driver.preview.data[0]
        driver.viewer.dims.set_point(0, 1)
        commands.accept_preview()
    delete_label(driver, 1)
    assert np.array_equal(driver.annotation.data, expected)
    driver.viewer.dims.set_point(0, 2)
    delete_label(driver, 1)
    expected[2] *= expected[2] != 1
    assert np.array_equal(driver.annotation.data, expected)

    section = TableSection(
        commands, driver.session.runners["measurement"], driver.session.saver.runner
    )
    section.export_table(tmp_path / "a.csv")
    driver.wait_for_jobs()
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    keys = [(int(row["frame"]), int(row["label"])) for row in rows]
    assert keys == [(0, 1), (0, 2), (0, 3), (2, 2), (2, 3)]
    means = [SERIES[frame][expected[frame] == label].mean() for frame, label in keys]
    assert np.allclose([float(row["mean"]) for row in rows], means, rtol=1e-4)


def test_layer_of_one_frame_refuses_edits_in_another(driver):
    driver.viewer.add_image(SERIES, axis_labels=list("tyx"))
    layer = driver.viewer.add_labels(np.ones((1, 48, 48), int), translate=(2, 0, 0))
    driver.viewer.dims.set_point(0, 0)
    with pytest.raises(ValueError, match="does not cover this frame"):
        delete_label(driver, 1)
    assert layer.data.all()


def test_names_and_locks_follow_undo_and_are_not_inherited(driver):
    driver.segment_image(IMAGE, count=3)
    driver.session.commands.accept_preview()
    layer = driver.annotation
    tracked = driver.tracked
    tracked.set_name(3, "tumor")
    tracked.toggle_lock(3)
    layer.data_setitem(np.nonzero(layer.data == 3), 0)
    assert (tracked.names, tracked.locked) == ({}, set())
    layer.paint((5, 5), 3)
    assert (tracked.names, tracked.locked) == ({}, set())
    layer.undo()
    layer.undo()
    assert (tracked.names, tracked.locked) == ({3: "tumor"}, {3})
    assert layer.features["name"].tolist() == ["tumor"]
    layer.redo()
    layer.redo()
    assert (tracked.names, tracked.locked) == ({}, set())


def test_renumbering_keeps_a_name_with_its_pixels(driver):
    driver.segment_image(IMAGE, count=4)
    driver.session.commands.accept_preview()
    driver.tracked.set_name(4, "stroma")
    delete_label(driver, 1)
    driver.session.commands.perform_edit(renumber_labels)
    expected = np.take([0, 0, 1, 2, 4], driver.preview.data)
    assert np.array_equal(driver.annotation.data, expected)
    assert driver.tracked.names == {4: "stroma"}


def test_second_accept_keeps_the_first_labels(driver):
    driver.segment_image(IMAGE, count=2)
    driver.session.commands.accept_preview()
    first = driver.annotation
    driver.session.segmenter.set_count(4)
    driver.session.commands.accept_preview()
    assert (first.data.max(), driver.annotation.data.max()) == (2, 4)


def test_refused_accept_leaves_the_preview_visible(driver):
    commands = driver.session.commands
    driver.segment_image(IMAGE, count=2)
    commands.accept_preview()
    assert not driver.preview.visible
    driver.session.segmenter.set_count(3)
    commands.accept_mode = AcceptMode.FILL
    with pytest.raises(ValueError, match="Nothing was accepted"):
        commands.accept_preview()
    assert driver.preview.visible


def test_seeds_stay_on_their_pixels_when_the_crop_moves(driver, tmp_path):
    driver.viewer.add_image(IMAGE)
    document = driver.document
    document.set_source(replace(document.source, crop=((0, 24), (0, 24))))
    driver.run_segmentation()
    driver.session.seeds.start_painting()
    document.seeds.data_setitem((np.array([15, 20]),) * 2, np.array([1, 2]))
    document.set_source(replace(document.source, crop=((10, 34), (12, 36))))
    driver.run_segmentation()
    seeds = document.require_result()[1].read_labels(document.seeds)
    assert np.argwhere(seeds).tolist() == [[5, 3], [10, 8]]
    document.set_source(replace(document.source, crop=((30, 48), (0, 48))))
    driver.run_segmentation()
    driver.save_workspace(tmp_path / "a.basins")
    assert driver.messages == "Saved a.basins."


def test_a_new_layer_hides_the_last_and_keeps_its_other_frames(driver):
    commands = driver.session.commands
    driver.viewer.add_image(SERIES, axis_labels=list("tyx"))
    for frame in (0, 1):
        driver.viewer.dims.set_point(0, frame)
        driver.run_segmentation(count=3)
        commands.accept_preview()
    first_layer = driver.annotation
    first_layer.data_setitem(tuple(np.array([[0], [2], [2]])), 9)
    driver.tracked.set_name(9, "mine")
    driver.session.segmenter.set_count(2)
    commands.accept_preview()
    second_layer = driver.annotation
    assert np.array_equal(second_layer.data[0], first_layer.data[0])
    assert np.array_equal(second_layer.data[1], driver.preview.data[0])
    assert (first_layer.data[1].max(), driver.tracked.names) == (3, {9: "mine"})
    commands.create_layer()
    assert (first_layer.visible, second_layer.visible) == (False, False)
