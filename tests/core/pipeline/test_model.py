import dataclasses
import pickle

import dask.array as da
import numpy as np
import pytest
import tifffile
from phantoms import make_blobs, make_patchwork, make_walls

import napari_basins as nb
from napari_basins.cli import main
from napari_basins.core.pipeline.presets import PRESETS
from napari_basins.core.regions.contingency import ContingencyTable

IMAGES = {
    "gray": (make_blobs((96, 96))[0].astype(np.float32), {}),
    "rgb": (
        make_patchwork(4, 0, (64, 64), True)[0].clip(0, 255).astype(np.uint8),
        {"channel_axis": -1},
    ),
    "volume": (make_blobs((16, 48, 48), 5)[0].astype(np.float32), {"spacing": (2, 1, 1)}),
}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", IMAGES)
def test_a_model_reproduces_its_cut_directly_from_a_file_and_by_command(preset, name, tmp_path):
    image, options = IMAGES[name]
    result = nb.segment(image, preset, **options)
    path = tmp_path / "a.basins-model"
    for count in (result.grouping.clamp(3), None):
        expected = result.labels(count)
        model = result.to_model(count)
        model.save(path)
        for source in (model, path, model.replace(fingerprint=None)):
            assert np.array_equal(nb.segment(image, source, **options).labels(), expected)

    tifffile.imwrite(tmp_path / "a.tif", image)
    arguments = ["--axes=ZYX", "--spacing=2,1,1"] if name == "volume" else []
    arguments += [f"--like={path}", f"--out={tmp_path / 'out'}"]
    assert main(["segment", str(tmp_path / "a.tif"), *arguments]) == 0
    assert np.array_equal(tifffile.imread(tmp_path / "out/a_labels.tif"), expected)


@pytest.mark.parametrize("preset", ["classes", "nuclei", "bright-walls", "dark-walls"])
def test_a_model_agrees_in_chunks(preset):
    image = make_blobs((300, 320))[0] if "walls" not in preset else make_walls((300, 320), preset)
    result = nb.segment(image, preset)
    labels = nb.segment(da.from_array(image), result.to_model(), chunk=128).labels().compute()
    overlaps = ContingencyTable(labels, result.labels())
    assert overlaps.intersections[overlaps.ious > 0.5].sum() >= 0.995 * image.size


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
def test_a_cut_between_identical_basins_is_reproduced(metric):
    image, basins = [[1, 1, 1, 9, 9, 9]], [[1, 2, 3, 4, 5, 6]]
    result = nb.segment(
        image,
        nb.Recipe(attributes=["mean", "size"], metric=metric, linkage="average"),
        basins=basins,
    )
    for count in result.counts:
        labels = nb.segment(image, result.to_model(count), basins=basins).labels()
        assert np.array_equal(labels, result.labels(count))


def test_classes_keep_their_meaning_where_one_is_absent():
    image, truth = make_patchwork(4, 0)
    result = nb.segment(image)
    is_brightest = truth == truth.flat[image.argmax()]
    labels = nb.segment(image, result.to_model(4), mask=~is_brightest).labels()
    assert (labels == result.labels(4))[~is_brightest].mean() > 0.99


def test_each_image_gets_its_own_object_count():
    model = nb.segment(make_blobs((128, 128))[0], "nuclei").to_model()
    image, truth = make_blobs((200, 160), seed=1)
    assert nb.segment(0.3 * image, model).labels().max() == truth.max()


def test_channels_merges_and_names_travel(tmp_path, rng):
    image = np.stack([rng.random((96, 96)), make_patchwork(4, 0, (96, 96))[0]])
    result = nb.segment(image, nb.Recipe(channels=[1]), channel_axis=0)
    assert np.array_equal(result.labels(4), nb.segment(image[1]).labels(4))
    result.to_model(4, merges={3: 1, 4: 0}, names={1: "=stroma"}).save(tmp_path / "a.basins-model")
    model = nb.load_model(tmp_path / "a.basins-model")
    assert model.names == {1: "=stroma"}
    labels = nb.segment(image, model, channel_axis=0).labels()
    assert np.array_equal(labels, np.take([0, 1, 2, 1, 0], result.labels(4)))


def test_other_channels_are_refused():
    model = nb.segment(IMAGES["rgb"][0], channel_axis=-1).to_model()
    with pytest.raises(ValueError, match="image has 1 channels, but the model was fitted on 3"):
        nb.segment(IMAGES["gray"][0], model)


def test_a_model_is_frozen_and_can_be_sent_to_a_worker():
    image = IMAGES["gray"][0]
    model = pickle.loads(pickle.dumps(nb.segment(image).to_model(3, names={1: "a"})))
    assert nb.segment(image, model).labels().max() == 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.count = 4
    with pytest.raises(TypeError):
        model.names[1] = "b"
