"""Plates, time-lapses and volumes, through the panel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from napari.layers import Tracks
from qtpy.QtCore import QPoint, Qt

import napari_basins as nb
from napari_basins import samples
from napari_basins.plugin.contributions.reader import read_layers
from napari_basins.plugin.measuring.tables import snapshot_all_frames
from napari_basins.plugin.widgets.measurement.table import TableSection

MARKER = "intensity_mean-2"


def write_field(path, seed):
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "actin", "marker"]}}
    tifffile.imwrite(path, samples.generate_cells(seed)[0].pixels, ome=True, metadata=metadata)


def open_field(driver, path):
    write_field(path, 0)
    return [
        driver.viewer.add_image(data, **settings) for data, settings, _ in read_layers(str(path))
    ]


def drag_histogram(gui, *values):
    plot = gui["histogram"]
    gui.qtbot.waitUntil(lambda: plot.map_to_widget(0) is not None)
    points = [QPoint(round(plot.map_to_widget(value).x()), plot.height() // 2) for value in values]
    gui.qtbot.mousePress(plot, Qt.MouseButton.LeftButton, pos=points[0])
    gui.qtbot.mouseRelease(plot, Qt.MouseButton.LeftButton, pos=points[-1])
    gui.wait_for_jobs()


def test_thresholds_and_filters_reach_the_table_a_workspace_and_a_directory(gui, tmp_path):
    (tmp_path / "plate").mkdir()
    open_field(gui, tmp_path / "plate/a.ome.tif")
    gui.session.segmenter.set_recipe(nb.Recipe.preset("cells").replace(clear_border=True))
    gui.click_button("run")
    gui.click_button("measure")
    gui.expand_groups("Histogram")
    gui.choose_option("histogram_column", "marker mean")
    section = gui.panel.findChild(TableSection)
    table = section.measurement.table
    assert (table["nucleus_area"] < table["area"]).all()

    drag_histogram(gui, table[MARKER].min() + 5)
    selection = gui.document.previews.get_layer("selection")
    assert table["label"][table[MARKER].argmin()] in gui.annotation.data[selection.data == 2]
    assert gui.document.thresholds == {}

    drag_histogram(gui, 400, 560)
    is_positive = table[MARKER] > 560
    assert 0 < is_positive.sum() < len(is_positive)
    assert np.array_equal(
        np.unique(gui.annotation.data[selection.data == 2]), table["label"][is_positive]
    )
    section.export_table(tmp_path / "panel.csv")
    gui.session.batch.apply_to_directory(tmp_path / "plate", tmp_path / "out")
    gui.wait_for_jobs()
    columns = ["label", "area", "cytoplasm_intensity_mean-2", "positive"]
    exported = pd.read_csv(tmp_path / "panel.csv")[columns]
    assert exported["positive"].tolist() == is_positive.tolist()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/measurements.csv")[columns], exported)

    thresholds = gui.document.thresholds
    gui.save_workspace(tmp_path / "a.basins")
    gui.close_layers()
    gui.open_workspace(tmp_path / "a.basins")
    assert gui.document.thresholds == thresholds == pytest.approx({MARKER: 560}, abs=8)


def test_cells_show_their_nuclei_in_layers_that_are_named_after_the_file(driver, tmp_path):
    open_field(driver, tmp_path / "a.ome.tif")
    driver.session.segmenter.set_recipe(nb.Recipe.preset("cells"))
    driver.run_segmentation(count=20)
    nuclei = driver.viewer.layers["a nuclei"]
    assert np.array_equal(nuclei.data, driver.document.result.get_nuclei(20) > 0)
    driver.session.commands.accept_preview()
    assert [layer.name for layer in driver.viewer.layers if layer.visible][3:] == ["a labels"]
    driver.session.segmenter.set_recipe(nb.Recipe.preset("nuclei"))
    driver.wait_for_jobs()
    assert nuclei not in driver.viewer.layers


def test_a_threshold_stays_on_its_channel_when_other_layers_close(driver, tmp_path):
    *other_layers, marker = open_field(driver, tmp_path / "a.ome.tif")
    labels = driver.viewer.add_labels(np.ones(marker.data.shape, np.uint8))
    driver.document.thresholds = {MARKER: 560}
    for layer in other_layers:
        driver.viewer.layers.remove(layer)
        (frame,) = snapshot_all_frames(driver.document, labels)
        measurement = frame.measure_labels()
        assert measurement.table[MARKER] == pytest.approx(marker.data.mean())
        assert measurement.titles[MARKER] == "marker mean"
    driver.save_workspace(tmp_path / "a.basins")  # without a result
    driver.close_layers()
    driver.open_workspace(tmp_path / "a.basins")
    assert driver.document.thresholds == {MARKER: 560}


def test_a_threshold_follows_its_layer_among_the_selected_ones(driver):
    layers = driver.viewer.add_image(np.zeros((3, 8, 8)), channel_axis=0)
    document = driver.document
    document.set_source(replace(document.source, channels=tuple(layers)))
    document.thresholds = {"area": 1, "intensity_max-0": 2, "nucleus_intensity_mean-2": 3}
    driver.viewer.layers.remove(layers[0])
    assert document.thresholds == {"area": 1, "nucleus_intensity_mean-1": 3}
    driver.viewer.layers.remove(layers[1])
    assert document.thresholds == {"area": 1, "nucleus_intensity_mean": 3}


def test_the_next_image_takes_the_thresholds_with_the_model(driver):
    image = samples.generate_cells()[0].pixels[0]
    driver.viewer.add_image(image)
    model = nb.segment(image, "nuclei").to_model(thresholds={"area": 250})
    driver.session.segmenter.set_recipe(model)
    driver.viewer.add_image(image.T)
    assert driver.document.thresholds == {"area": 250}


def test_measure_waits_for_the_filter_that_was_just_typed(gui):
    gui.session.segmenter.set_recipe(nb.Recipe.preset("nuclei"))
    gui.segment_image(samples.generate_cells()[0].pixels[0])
    gui["min_object_size"].setValue(260)
    gui.click_button("measure")
    assert gui.panel.findChild(TableSection).measurement.table["area"].min() >= 260
    assert not gui.preview.visible


def test_filters_apply_to_accepted_labels_as_one_undo_step(gui):
    labels = np.pad([[1, 1, 1, 0, 2]], ((2, 2), (2, 2)))
    gui.viewer.add_image(labels * 1.0)
    layer = gui.viewer.add_labels(labels.copy())
    gui.session.segmenter.change_parameters(min_object_size=2)
    gui.click_button("filter_labels")
    assert np.array_equal(layer.data, labels == 1)
    layer.undo()
    assert np.array_equal(layer.data, labels)


def test_a_time_lapse_is_tracked(gui, tmp_path):
    assert gui["track"].parent().isHidden()
    ((pixels, settings),) = samples.generate_time_lapse()
    gui.session.segmenter.set_recipe(nb.Recipe.preset("nuclei"))
    gui.segment_image(pixels[4:8], **settings)
    gui.click_button("track")
    (tracks,) = (layer for layer in gui.viewer.layers if isinstance(layer, Tracks))
    assert gui.annotation.data.max() == 66
    assert sorted(tracks.graph) == [65, 66]
    gui.panel.findChild(TableSection).export_table(tmp_path / "a.csv")
    gui.wait_for_jobs()
    table = pd.read_csv(tmp_path / "a.csv")
    assert table.groupby("frame").size().tolist() == [64, 64, 65, 65]
    assert set(table["parent"]) == {0, *tracks.graph[65]}

    gui.save_workspace(tmp_path / "a.basins")
    gui.close_layers()
    gui.open_workspace(tmp_path / "a.basins")
    restored = gui.document.previews.get_layer("tracks")
    assert restored.graph == tracks.graph
    assert np.array_equal(restored.data, tracks.data)
    assert not gui.viewer.layers["time-lapse whole"].visible

    gui.viewer.dims.set_point(0, 0)  # whose largest label is 64
    gui.click_button("new_label")
    assert gui.annotation.selected_label == 67
    gui.click_button("cleanup_renumber")
    assert "would break the tracks" in gui.messages


@pytest.mark.parametrize("axis", [0, 2])
def test_slices_are_filled_along_the_slider_as_one_undo_step(gui, axis):
    labels = np.zeros((9, 9, 9), np.uint8)
    np.moveaxis(labels, axis, 0)[[1, 5], 2:5, 2:5] = 3
    gui.viewer.add_image(labels * 1.0)
    layer = gui.viewer.add_labels(labels.copy())
    gui.viewer.dims.order = np.roll(range(3), -axis)
    gui.click_button("fill_between_slices")
    assert np.moveaxis(layer.data, axis, 0)[:, 3, 3].tolist() == [0, 3, 3, 3, 3, 3, 0, 0, 0]
    layer.undo()
    assert np.array_equal(layer.data, labels)


def test_the_intensity_range_limits_the_brush_and_the_seeds(gui):
    ((pixels, _),) = samples.generate_ct()
    image = pixels[16]
    gui.session.segmenter.set_recipe(nb.Recipe.preset("regions"))
    gui.segment_image(image)
    gui.expand_groups("Correct")
    gui.click_button("limit_intensity")
    gui["min_intensity"].setValue(100)
    gui["max_intensity"].setValue(200)
    gui.click_button("new")
    gui.click_button("brush")
    gui.drag_mouse((78, 60), (78, 84))
    assert image[gui.annotation.data > 0].min() == 100

    gui.click_button("add_seed")
    gui.document.seeds.data_setitem(tuple(np.argwhere(image == 105)[[20]].T), 2)
    gui.wait_for_jobs()
    grown = image[gui.document.previews.get_layer("seed preview").data > 0]
    assert len(grown) > 100
    assert 100 <= grown.min() <= grown.max() <= 200
    gui.click_button("keep")
    gui["max_intensity"].setValue(300)
    gui.wait_for_jobs()
    assert not gui.viewer.layers["a seeds"].visible
    assert not gui.viewer.layers["a seed preview"].visible
