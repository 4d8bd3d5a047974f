import dask.array as da
import numpy as np
import pytest
from phantoms import make_blobs, make_patchwork
from scipy import ndimage

from napari_basins.batch.chunked import measuring
from napari_basins.batch.frames import Frame


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(measuring, "TILE_PIXELS", 8000)
    monkeypatch.setattr(measuring, "_MARGINS", {2: 20, 3: 12})


def measure_both_ways(image, labels, nuclei=None):
    frame = Frame(np.stack([image, -image]), spacing=(2, 1, 0.5)[-labels.ndim :])
    lazy_table = measuring.measure_frame(da.from_array(labels), frame, nuclei)
    return lazy_table, measuring.measure_frame(labels, frame, nuclei)


@pytest.mark.parametrize(("shape", "radius"), [((200, 220), 9), ((30, 40, 44), 5)])
def test_objects_across_tiles_are_measured_exactly(shape, radius):
    image, labels = make_blobs(shape, radius)
    table, expected = measure_both_ways(image, labels, labels * ndimage.binary_erosion(labels))
    assert list(table) == list(expected)
    for name, column in expected.items():
        np.testing.assert_allclose(table[name], column, rtol=1e-9, err_msg=name)


def test_classes_are_pooled_or_left_empty():
    table, expected = measure_both_ways(*make_patchwork(3, 0))
    for name in ("num_pixels", "centroid-1", "bbox-3", "intensity_std-1", "intensity_min-0"):
        np.testing.assert_allclose(table[name], expected[name], rtol=1e-9, err_msg=name)
    assert np.isnan([table["intensity_median-0"], table["solidity"]]).all()
