import numpy as np
import pytest
import tifffile
from napari.layers import Layer
from phantoms import make_walls

import napari_basins as nb
from napari_basins.plugin.contributions.reader import read_layers
from napari_basins.plugin.document.script import generate_script

RELIEF = np.float32(make_walls((64, 64), "bright-walls", cell_count=6))
IMAGE = np.random.default_rng(0).random(RELIEF.shape, np.float32)


def open_with_map(driver, directory, map_name):
    directory.mkdir()
    layers = []
    for name, pixels in ((map_name, RELIEF), ("a.tif", IMAGE)):
        tifffile.imwrite(directory / name, pixels)
        layers.append(driver.viewer.add_layer(Layer.create(*read_layers(str(directory / name))[0])))
    driver.session.segmenter.set_recipe(nb.Recipe.preset("bright-walls"))
    driver.document.set_source(driver.document.source.with_map("relief", layers[0]))
    driver.run_segmentation()
    return layers


def test_map_reaches_the_run_the_script_the_workspace_and_other_images(driver, tmp_path):
    open_with_map(driver, tmp_path / "images", "a_boundaries.tif")
    expected = nb.segment(IMAGE, "bright-walls", relief=RELIEF).labels()
    assert np.array_equal(driver.preview.data, expected)
    variables = {"viewer": driver.viewer}
    exec(generate_script(driver.document, driver.viewer.dims.point), variables)
    assert np.array_equal(variables["labels"], expected)

    driver.save_workspace(tmp_path / "a.basins")
    driver.close_layers()
    driver.open_workspace(tmp_path / "a.basins")
    driver.run_segmentation()
    driver.session.batch.apply_to_whole_image()
    driver.session.batch.apply_to_directory(tmp_path / "images", tmp_path / "results")
    driver.wait_for_jobs()
    assert np.array_equal(driver.viewer.layers["a whole"].data, expected)
    (path,) = tmp_path.glob("results/*_labels.tif")
    assert np.array_equal(tifffile.imread(path), expected)


def test_directory_needs_a_map_that_is_named_after_its_image(driver, tmp_path):
    relief, _ = open_with_map(driver, tmp_path / "images", "walls_1.tif")
    with pytest.raises(ValueError, match="named after"):
        driver.session.batch.apply_to_directory(tmp_path / "images", tmp_path / "results")
    driver.viewer.layers.remove(relief)
    assert not driver.document.source.maps
