import dask.array as da
import numpy as np
import pytest
from oracles import same_partition
from phantoms import make_blobs, make_patchwork
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import clear_border

import napari_basins as nb

NUCLEI = nb.Recipe.preset("nuclei")
FILTERS = ["min_object_size", "max_object_size", "clear_border"]


@pytest.mark.parametrize("name", FILTERS)
def test_object_filters_match_scikit_image(name):
    image = make_blobs((200, 200))[0][10:, 10:]
    labels = nb.segment(image, NUCLEI).labels()
    sizes = np.bincount(labels.ravel())[labels]
    limit = int(np.median(sizes[labels > 0]))
    expected = {
        "min_object_size": labels * (sizes >= limit),
        "max_object_size": labels * (sizes <= limit),
        "clear_border": clear_border(labels),
    }[name]
    result = nb.segment(image, NUCLEI.replace(**{name: name == "clear_border" or limit}))
    assert 0 < result.labels().max() < labels.max()
    assert np.array_equal(result.labels(), np.searchsorted(np.unique(expected), expected))
    assert np.array_equal(nb.segment(image, result.to_model()).labels(), result.labels())


def test_filters_apply_to_whole_objects_in_chunks():
    image = make_blobs((300, 300))[0][10:, 10:]
    recipe = NUCLEI.replace(min_object_size=150, clear_border=True)
    expected = nb.segment(image, recipe).labels()
    labels = nb.segment(da.from_array(image), recipe, chunk=70).labels().compute()
    assert labels.max() == expected.max()
    assert nb.compare(labels, expected, scores=["object F1"])["object F1"] == 1


def test_small_islands_take_the_class_of_a_neighbor():
    image = make_patchwork(3, 0, noise=60)[0]
    assert np.bincount(label(nb.segment(image).labels(3), connectivity=1).ravel())[1:].min() < 200
    labels = nb.segment(image, nb.Recipe(min_object_size=200)).labels(3)
    assert labels.min() == 1
    assert np.bincount(label(labels, connectivity=1).ravel())[1:].min() >= 200


def test_holes_are_filled():
    radius = np.hypot(*np.indices((100, 100)) - 50)
    ring = (radius < 30) & (radius > 22)
    basins = 1 + np.digitize(radius, [22.01, 30])
    recipe = NUCLEI.replace(diameter=10, polarity="bright")
    unfilled = nb.segment(100.0 * ring, recipe, basins=basins).labels(1)
    filled = nb.segment(100.0 * ring, recipe.replace(fill_holes=True), basins=basins).labels(1)
    assert unfilled[50, 50] == 0
    assert same_partition(filled, ndimage.binary_fill_holes(unfilled))
