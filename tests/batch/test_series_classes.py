import numpy as np
import pytest
from disturbances import draw_disc, make_gain_field, make_tissue

import napari_basins as nb
from napari_basins.batch import sampling
from napari_basins.batch.series import segment_file
from napari_basins.batch.task import Task
from napari_basins.io.geometry import Geometry
from napari_basins.io.image_file import ImageFile

SIGNAL, TRUTH = make_tissue([30, 400, 800], shape=(96, 96), noise=0)
FADING = np.geomspace(1, 0.25, 10)[:, np.newaxis, np.newaxis]
NOTE = "The fading of the signal over time was corrected."


def expose_frames(signal):
    rng = np.random.default_rng(0)
    return rng.normal(rng.poisson(signal) + 300, 5).astype(np.uint16)


def segment_frames(frames, recipe_or_model=None, count=None, **options):
    task = Task(recipe_or_model or nb.Recipe(), count, **options)
    return segment_file(ImageFile(frames, Geometry("TYX")), task)


def assert_classes_persist(labels, truth, min_fraction=0.93):
    """Assert that each true class has a label of its own, in every frame that shows it."""
    labels = np.asarray(labels)
    truth = np.broadcast_to(truth, labels.shape)
    classes = np.unique(truth[truth > 0])
    modal_labels = [np.bincount(labels[truth == value]).argmax() for value in classes]
    assert len(set(modal_labels)) == len(classes)
    for value, label in zip(classes, modal_labels, strict=True):
        for frame_labels, is_class in zip(labels, truth == value, strict=True):
            assert (frame_labels[is_class] == label).sum() >= min_fraction * is_class.sum()


@pytest.mark.parametrize("options", [{}, {"chunk_side": 48}])
def test_classes_persist_while_a_series_bleaches(options):
    segmented = segment_frames(expose_frames(SIGNAL * FADING), count=3, **options)
    assert_classes_persist(segmented.labels, TRUTH)
    assert NOTE in segmented.notes


def test_classes_persist_in_a_scene_that_moves_and_bleaches():
    scenes = [make_tissue([30, 400, 800], seed, (96, 96), noise=0) for seed in range(10)]
    signal, truth = map(np.array, zip(*scenes, strict=True))
    assert_classes_persist(segment_frames(expose_frames(signal * FADING), count=3).labels, truth)


def test_classes_persist_under_padding_shading_and_bleaching():
    frames = expose_frames(SIGNAL * FADING * make_gain_field("ramp", TRUTH.shape, 0.4))
    widths = (0, 0), (0, 20), (12, 0)
    labels = segment_frames(np.pad(frames, widths), count=3).labels
    assert_classes_persist(labels, np.pad(TRUTH, widths[1:]))


@pytest.mark.parametrize("source_index", [0, 6])
def test_a_model_of_one_frame_holds_for_the_others(source_index):
    frames = expose_frames(SIGNAL * FADING)
    result = nb.segment(frames[source_index])
    labels = segment_frames(frames, result.to_model(3)).labels
    assert np.array_equal(labels[source_index], result.labels(3))
    assert_classes_persist(labels, TRUTH)


@pytest.mark.parametrize("radii", [range(6, 46, 4), range(42, 2, -4), [0, 0, 0, 20, 20, 20, 0, 0]])
def test_a_change_of_area_is_no_bleaching(radii):
    discs = np.array([draw_disc((96, 96), (48, 48), radius) for radius in radii])
    segmented = segment_frames(expose_frames(30 + 400 * discs), count=2)
    assert segmented.notes == ()
    assert_classes_persist(segmented.labels, np.select([discs < 0.1, discs > 0.9], [1, 2]))


@pytest.mark.parametrize("is_tiled", [False, True])
@pytest.mark.parametrize(("frame_index", "brightness"), [(11, 2500), (17, 420)])
def test_an_object_in_a_single_frame_has_its_own_class(
    monkeypatch, is_tiled, frame_index, brightness
):
    if is_tiled:
        monkeypatch.setattr(sampling, "MAX_SAMPLE_PIXELS", 8 * 64**2)
        monkeypatch.setitem(sampling._CLASS_TILE_SIDES, 2, 32)
    signal, truth = make_tissue([30, 800], shape=(128, 128), noise=0)
    signal, truth = (np.repeat(array[np.newaxis], 24, axis=0) for array in (signal, truth))
    disc = draw_disc((128, 128), (63, 63), 12)
    signal[frame_index] += disc * (brightness - signal[frame_index])
    truth[frame_index] = np.select([disc > 0.9, disc > 0], [3, 0], truth[frame_index])
    assert_classes_persist(segment_frames(expose_frames(signal), count=3).labels, truth)


def test_each_channel_bleaches_at_its_own_rate():
    signal = np.stack([SIGNAL * FADING, SIGNAL * np.ones_like(FADING)], axis=1)
    image = ImageFile(expose_frames(signal), Geometry("TCYX"))
    for channels in (None, [0], [1, 0]):
        assert_classes_persist(
            segment_file(image, Task(nb.Recipe(channels=channels), 3)).labels, TRUTH
        )


def test_a_recipe_can_keep_the_bleaching():
    frames = expose_frames(SIGNAL * FADING)
    segmented = segment_frames(frames, nb.Recipe(correct_illumination=False), 3)
    brightest_labels = [np.median(frame[TRUTH == 3]) for frame in segmented.labels]
    assert segmented.notes == ()
    assert brightest_labels[0] != brightest_labels[-1]
