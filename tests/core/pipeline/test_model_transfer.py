"""What a model keeps, and what it fits again, on another image."""

import numpy as np
import pytest

import napari_basins as nb
from napari_basins.core.image.fingerprint import compute_frame_fingerprint
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.pipeline.segmentation import segment_image

OBJECTS = np.kron(np.arange(1, 10).reshape(3, 3), np.ones((24, 24), int))
IMAGE = 20 * OBJECTS + np.random.default_rng(0).normal(0, 4, OBJECTS.shape)
FOREGROUND = np.ones(IMAGE.shape)


def test_learned_boundaries_hold_with_an_additional_map():
    model = nb.fit_model(IMAGE, OBJECTS, "regions")
    result = nb.segment(IMAGE, model, foreground=FOREGROUND)
    assert result.fitted.learned is model.fitted.learned
    np.testing.assert_array_equal(result.labels(), nb.segment(IMAGE, model).labels())


def test_classes_taught_with_both_maps_keep_their_relief_range():
    maps = {"relief": nb.relief(IMAGE), "foreground": FOREGROUND}
    model = nb.fit_model(IMAGE, 1 + (OBJECTS > 4), "classes", **maps)
    fitted = model.get_fitted_parameters(MultichannelImage.from_array(IMAGE, maps=maps))
    assert fitted.relief_range == model.fitted.relief_range


def test_thresholds_are_kept_at_another_count():
    thresholds = {"intensity_mean": 90}
    result = nb.segment(IMAGE, nb.segment(IMAGE, "regions").to_model(thresholds=thresholds))
    assert result.to_model(result.suggested + 1).thresholds == thresholds


def test_an_empty_foreground_gives_no_class_model():
    result = nb.segment(IMAGE, "classes", foreground=0 * FOREGROUND)
    with pytest.raises(ValueError, match="foreground map selects no pixel"):
        result.to_model()


def test_a_model_keeps_its_nuclear_channel_unless_names_give_another():
    y, x = np.indices((96, 96)) % 32 - 16
    image = np.random.default_rng(0).normal(20, 2, (2, 96, 96))
    image[0] += 100 * (np.hypot(y, x) < 8)
    model = nb.segment(image, "nuclei", channel_axis=0).to_model()
    assert nb.segment(image[::-1], model, channel_axis=0).fitted.grouping.source.channel == 0
    named_image = MultichannelImage.from_array(image[::-1], 0, channel_names=["GFP", "DAPI"])
    assert segment_image(named_image, model).fitted.grouping.source.channel == 1


def test_sparse_images_with_a_blank_diagonal_have_distinct_fingerprints():
    first, second = np.zeros((2, 1, 256, 256))
    first[:, 20:60, 180:220] = 1
    second[:, 180:220, 20:60] = 1
    assert compute_frame_fingerprint(first) != compute_frame_fingerprint(second)
    assert compute_frame_fingerprint(first) == compute_frame_fingerprint(first.astype(np.uint8))
