"""Classes from strokes, through `fit_model` and the teaching session."""

import dask.array
import numpy as np
import pytest
from scipy import ndimage
from textures import draw_strokes, make_textures

import napari_basins as nb
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.learning import basin_features
from napari_basins.core.pipeline.teaching import TeachingSession
from napari_basins.io.model.archive import deserialize_model, serialize_model


@pytest.fixture(scope="module")
def painted():
    image, truth = make_textures((192, 256), seed=0)
    return image, truth, draw_strokes(truth)


@pytest.fixture(scope="module")
def model(painted):
    image, _, strokes = painted
    return nb.fit_model(image, strokes, "classes")


def test_textures_of_equal_brightness_are_learned_and_transfer(painted, model):
    image, truth, _ = painted
    assert (nb.segment(image, model).labels() == truth).mean() > 0.9
    other_image, other_truth = make_textures((192, 256), seed=1)
    labels = nb.segment(other_image.T, model).labels()
    assert (labels == other_truth.T).mean() > 0.88


@pytest.mark.parametrize("spacing", [None, (3, 1, 1)])
def test_volume_is_learned_from_one_plane(spacing):
    image, truth = make_textures((12, 96, 128), seed=0)
    strokes = np.zeros_like(truth)
    strokes[6] = draw_strokes(truth[6])
    model = nb.fit_model(image, strokes, spacing=spacing)
    assert (nb.segment(image, model, spacing=spacing).labels() == truth).mean() > 0.85


@pytest.mark.parametrize(("channel_count", "axis"), [(2, 0), (3, -1), (3, 0), (6, 1)])
def test_one_informative_channel_suffices(painted, channel_count, axis):
    image, truth, strokes = painted
    channels = np.random.default_rng(0).normal(100, 5, (channel_count, *image.shape))
    channels[-1] = image
    image = np.moveaxis(channels, 0, axis)
    model = nb.fit_model(image, strokes, channel_axis=axis)
    assert (nb.segment(image, model, channel_axis=axis).labels() == truth).mean() > 0.85


def test_dots_on_plain_classes_find_small_objects_with_the_strokes_values():
    truth = np.full((128, 128), 7)
    truth[:, 80:] = 70000
    truth[10:120:20, 10:60:20] = 70000
    truth = ndimage.maximum_filter(truth, 5)
    image = np.random.default_rng(0).normal(truth > 7, 0.05)
    strokes = np.zeros_like(truth)
    strokes[60, 65] = 7
    strokes[60, 110] = 70000
    labels = nb.segment(image, nb.fit_model(image, strokes)).labels()
    assert np.array_equal(labels[10:120:20, 10:60:20], truth[10:120:20, 10:60:20])
    assert (labels == truth).mean() > 0.98


def test_the_count_is_the_number_of_taught_classes(painted):
    image, _, strokes = painted
    model = nb.fit_model(image, np.array([0, 7, 300])[strokes])
    result = nb.segment(image, model)
    assert result.suggested == 2
    assert np.unique(result.labels(2)).tolist() == [7, 300]
    merged = nb.segment(image, result.to_model(merges={300: 7}))
    assert np.unique(merged.labels()).tolist() == [7]


def test_lab_colors_are_not_converted_again(painted):
    rgb = np.stack([painted[0]] * 3, axis=-1)
    oversegmentation = nb.segment(rgb, nb.Recipe(lab=True), channel_axis=-1).oversegmentation
    colors = basin_features.get_basin_features(oversegmentation, "basic").multiscale[:, :3]
    np.testing.assert_allclose(colors, oversegmentation.statistics.means, atol=1e-3)


def test_a_relief_map_draws_the_boundary_between_taught_classes(rng):
    truth = 1 + (np.indices((64, 96))[1] >= 41)
    image = rng.normal(truth, 1.0)
    relief = ndimage.gaussian_gradient_magnitude(truth.astype(float), 1)
    model = nb.fit_model(image, draw_strokes(truth), relief=relief)
    assert (nb.segment(image, model, relief=relief).labels() == truth).mean() > 0.98
    with pytest.raises(ValueError, match="fitted with a relief map"):
        nb.segment(image, model)


def test_a_foreground_map_limits_the_taught_classes(painted):
    image, truth, strokes = painted
    is_foreground = np.indices(image.shape)[0] >= 20
    model = nb.fit_model(image, np.where(is_foreground, strokes, 9), foreground=is_foreground)
    result = nb.segment(image, model, foreground=is_foreground)
    assert result.suggested == 2
    assert not result.labels()[~is_foreground].any()
    assert (result.labels() == truth)[is_foreground].mean() > 0.9


def test_each_image_may_hold_the_strokes_of_one_class(painted):
    image, truth, strokes = painted
    other_image, other_truth = make_textures((160, 200), seed=1)
    first_strokes = strokes * (strokes == 1)
    other_strokes = draw_strokes(other_truth) * (other_truth == 2)
    model = nb.fit_model([image, other_image], [first_strokes, other_strokes])
    labels = nb.segment(image, model).labels()
    assert (labels == truth).mean() > 0.88

    session = TeachingSession(nb.segment(image))
    session = session.with_example(MultichannelImage.from_array(other_image), other_strokes)
    assert np.array_equal(session.fit_strokes(first_strokes).result.labels(), labels)


def test_session_saved_model_and_alike_seeds_agree(painted, model, tmp_path):
    image, _, strokes = painted
    result = nb.segment(image)
    prediction = TeachingSession(result).fit_strokes(strokes)
    expected = prediction.result.labels()
    prediction.result.to_model().save(tmp_path / "taught.basins-model")
    assert np.array_equal(nb.segment(image, tmp_path / "taught.basins-model").labels(), expected)
    assert np.array_equal(nb.segment(image, model).labels(), expected)
    assert np.array_equal(nb.propagate(result, strokes, "alike"), expected)
    assert np.array_equal(expected[strokes > 0], strokes[strokes > 0])


def test_a_stroke_recomputes_no_features(painted, monkeypatch):
    image, _, strokes = painted
    session = TeachingSession(nb.segment(image))
    session.compute_features()
    monkeypatch.delattr(basin_features, "compute_multiscale_features")
    assert session.fit_strokes(strokes).result.labels().max() == 2


def test_errors_are_less_certain_than_correct_labels(painted):
    image, truth, strokes = painted
    prediction = TeachingSession(nb.segment(image)).fit_strokes(strokes)
    uncertainty = prediction.uncertainty[prediction.result.basins]
    is_correct = prediction.result.labels() == truth
    assert uncertainty[~is_correct].mean() > 2 * uncertainty[is_correct].mean()
    assert uncertainty[strokes > 0].max() < 0.01


def test_chunks_agree_with_the_whole_image(model):
    image, _ = make_textures((300, 620), seed=2)
    labels = nb.segment(dask.array.from_array(image), model, chunk=205).labels().compute()
    assert (labels == nb.segment(image, model).labels()).mean() > 0.995


def test_chunks_of_an_rgb_image_agree_with_the_whole_image(painted):
    image, _, strokes = painted
    model = nb.fit_model(image[..., np.newaxis] * [1, 0.8, 0.6], strokes, channel_axis=-1)
    rgb = make_textures((120, 620), seed=2)[0][..., np.newaxis] * [1, 0.8, 0.6]
    chunked = nb.segment(dask.array.from_array(rgb), model, channel_axis=-1, chunk=205)
    expected = nb.segment(rgb, model, channel_axis=-1).labels()
    assert (chunked.labels().compute() == expected).mean() > 0.995


def test_gain_offset_and_length_unit_do_not_matter(painted, model):
    image, _, strokes = painted
    scaled = image.astype(np.float64) * 40 - 1000
    scaled_model = nb.fit_model(scaled, strokes, spacing=0.003)
    labels = nb.segment(scaled, scaled_model, spacing=0.003).labels()
    assert np.array_equal(labels, nb.segment(image, model).labels())


def test_pixels_outside_the_mask_are_neither_learned_nor_labeled(painted):
    image, truth, strokes = painted
    mask = np.indices(image.shape)[0] >= 20
    model = nb.fit_model(image, np.where(mask, strokes, 9), mask=mask)
    labels = nb.segment(image, model, mask=mask).labels()
    assert np.unique(labels[mask]).tolist() == [1, 2]
    assert not labels[~mask].any()
    assert (labels == truth)[mask].mean() > 0.9


@pytest.mark.parametrize(
    ("build_arguments", "message"),
    [
        (lambda image, strokes: (image, 3 * (strokes > 0)), "only class 3"),
        (lambda image, strokes: (image, 0 * strokes), "0 everywhere"),
        (lambda image, strokes: (image, strokes[1:]), r"\(191, 256\)"),
        (lambda image, strokes: (image, -strokes), "negative"),
        (lambda image, strokes: (image, strokes.astype(np.int64) << 40), "at most"),
        (lambda image, strokes: (image, np.indices(image.shape)[1] + 1), "256 classes"),
        (lambda image, strokes: ([image, image], [strokes]), "labels has 1 entries"),
        (lambda image, strokes: ([image, image], strokes), "must be a list"),
        (lambda image, strokes: ([], []), "empty"),
        (lambda image, strokes: (image, strokes, "ncut"), "cannot learn"),
    ],
)
def test_invalid_arguments_name_the_cause(painted, build_arguments, message):
    image, _, strokes = painted
    with pytest.raises(ValueError, match=message):
        nb.fit_model(*build_arguments(image, strokes))


def test_model_refuses_other_channels_and_axes(painted, model):
    stack = np.stack([painted[0][:40, :40]] * 2)
    with pytest.raises(ValueError, match="2 channels, but the model was fitted on 1"):
        nb.segment(stack, model, channel_axis=0)
    with pytest.raises(ValueError, match="image is 3D, but the model was taught on 2D"):
        nb.segment(stack, model)


@pytest.mark.parametrize("labels", [[1], [1, 3]])
def test_inconsistent_model_file_is_refused(model, labels):
    index = serialize_model(model)
    index["classifier"]["labels"] = np.array(labels, np.int32)
    with pytest.raises(ValueError, match="labels"):
        deserialize_model(index)
