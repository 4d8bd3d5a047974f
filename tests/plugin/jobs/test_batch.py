import threading
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.layers import Layer
from phantoms import make_blobs, make_patchwork

import napari_basins as nb
from napari_basins.batch.chunked import labeling
from napari_basins.core.annotation.cleanup import merge_labels
from napari_basins.plugin.contributions.reader import read_layers
from napari_basins.plugin.jobs.runner import Job

IMAGE = make_patchwork(4, 0, (96, 96))[0]


def open_channels(driver, path, channels):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, np.float32(channels), imagej=True, metadata={"axes": "CYX"})
    return [driver.viewer.add_layer(Layer.create(*layer)) for layer in read_layers(str(path))]


def select_channels(driver, *layers):
    driver.document.set_source(replace(driver.document.source, channels=layers))


def apply_to_directory(driver, directory):
    driver.session.batch.apply_to_directory(directory, directory.with_name("results"))
    driver.wait_for_jobs()
    return tifffile.imread(directory.with_name("results") / "a_labels.tif")


def test_directory_gets_the_channels_merges_and_names_on_screen(driver, tmp_path):
    layers = open_channels(driver, tmp_path / "images/a.tif", [IMAGE.T, IMAGE, -IMAGE])
    assert driver.document.source.channels == tuple(layers)
    select_channels(driver, *layers[1:])
    driver.run_segmentation(count=4)
    commands = driver.session.commands
    commands.accept_preview()
    commands.perform_edit(lambda editor: merge_labels(editor, 4, 2))
    commands.perform_edit(lambda editor: merge_labels(editor, 1, 0))
    driver.tracked.set_name(2, "stroma")
    labels = driver.annotation.data.copy()
    assert np.array_equal(apply_to_directory(driver, tmp_path / "images"), labels)

    driver.save_workspace(tmp_path / "a.basins")
    driver.close_layers()
    driver.open_workspace(tmp_path / "a.basins")
    driver.session.batch.save_model(tmp_path / "a.basins-model")
    driver.session.batch.apply_to_whole_image()
    driver.wait_for_jobs()
    model = nb.load_model(tmp_path / "a.basins-model")
    assert (model.recipe.channels, model.merges) == ((1, 2), {1: 0, 4: 2})
    assert model.names == driver.tracked.names == {2: "stroma"}
    assert driver.annotation.name.endswith("whole")
    assert np.array_equal(driver.annotation.data, labels)

    driver.close_layers()
    driver.session.segmenter.set_recipe(nb.Recipe())
    layers = open_channels(driver, tmp_path / "images/b.tif", [IMAGE.T, IMAGE, -IMAGE])
    driver.session.segmenter.set_recipe(model)
    driver.run_segmentation()
    assert driver.document.source.channels == tuple(layers[1:])
    assert np.array_equal(driver.preview.data, labels)


def test_directory_gets_the_objects_filters_and_scale_on_screen(driver, tmp_path):
    layers = open_channels(driver, tmp_path / "images/a.tif", [IMAGE, make_blobs((96, 96))[0]])
    select_channels(driver, layers[1])
    layers[1].scale = (1.5, 1)
    driver.session.segmenter.set_recipe(nb.Recipe.preset("nuclei").replace(clear_border=True))
    driver.run_segmentation(count=5)
    assert driver.preview.data.any()
    assert np.array_equal(apply_to_directory(driver, tmp_path / "images"), driver.preview.data)
    layers = open_channels(driver, tmp_path / "images/b.tif", [IMAGE, IMAGE])
    assert driver.document.source.channels == (layers[1],)


def test_editing_the_recipe_does_not_cancel_a_directory_run(driver, tmp_path):
    open_channels(driver, tmp_path / "images/a.tif", [IMAGE, -IMAGE])
    driver.run_segmentation(count=3)
    expected = driver.preview.data.copy()
    gate = threading.Event()
    driver.session.batch.runner.submit(Job(gate.wait))
    driver.session.batch.apply_to_directory(tmp_path / "images", tmp_path / "results")
    driver.session.segmenter.set_recipe(nb.Recipe(level=0.3))
    gate.set()
    driver.wait_for_jobs()
    assert np.array_equal(tifffile.imread(tmp_path / "results/a_labels.tif"), expected)


@pytest.mark.parametrize("mask_shape", [(96, 96), (3, 96, 96)])
def test_whole_image_has_all_frames_within_the_mask(driver, mask_shape):
    driver.viewer.add_image(np.stack([IMAGE, IMAGE.T, IMAGE]), name="a", axis_labels=list("tyx"))
    driver.viewer.dims.set_point(0, 0)
    mask = driver.viewer.add_labels(np.broadcast_to(np.tri(96, dtype=int), mask_shape).copy())
    driver.document.set_source(replace(driver.document.source, mask=mask))
    driver.run_segmentation(count=3)
    driver.session.batch.apply_to_whole_image()
    driver.wait_for_jobs()
    labels = driver.viewer.layers["a whole"].data
    assert np.array_equal(labels[2], driver.preview.data[0])
    assert np.array_equal(labels[1] > 0, np.tri(96))


def test_pyramid_is_read_only_at_the_chosen_level_and_crop(driver, tmp_path, monkeypatch):
    image = make_patchwork(3, 0, (512, 512))[0]
    read_blocks = set()

    def record_block(block, block_id):
        read_blocks.add(block_id)
        return block

    fine = da.from_array(image, 64).map_blocks(record_block, meta=np.empty((0, 0)))
    driver.viewer.add_image(
        [fine, image[::2, ::2]], name="a", contrast_limits=(0, 255), visible=False
    )
    document = driver.document
    document.set_source(document.source.with_crop([(63.5, 127.5), (191.5, 255.5)]))
    read_blocks.clear()
    driver.run_segmentation()
    # The diagonal identifies the frame.
    assert {(y, x) for y, x in read_blocks if abs(y - x) > 1} == {(1, 3)}
    assert driver.preview.data_to_world((0, 0)) == (64, 128)
    mask = driver.viewer.add_labels(np.ones((200, 200), int), scale=(2, 2), translate=(0.5, 0.5))
    document.set_source(replace(document.source, level=1, mask=mask))
    driver.run_segmentation()
    driver.session.commands.accept_preview()
    assert driver.annotation.data_to_world((0, 0)) == (64.5, 128.5)
    monkeypatch.setattr(labeling, "LARGE_PIXELS", 1000)
    driver.session.batch.apply_to_whole_image(tmp_path / "a.ome.zarr")
    driver.wait_for_jobs()
    labels = np.asarray(driver.viewer.layers["a whole"].data)
    assert (labels[64:192:2, 128:256:2] == driver.preview.data).mean() > 0.95
    assert np.count_nonzero(labels) == np.count_nonzero(labels[:400, :400]) == 400 * 400
    driver.save_workspace(tmp_path / "a.basins")
    stored = {
        layer.settings["name"]: layer for layer in nb.open_workspace(tmp_path / "a.basins").layers
    }
    assert np.array_equal(np.asarray(stored["a whole"].read_levels()[0]), labels)
