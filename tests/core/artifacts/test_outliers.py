import numpy as np
import pytest
from disturbances import compute_mean_dice, draw_disc, make_tissue
from phantoms import make_blobs

import napari_basins as nb

IMAGE, TRUTH = make_tissue([800, 840, 880, 920])


@pytest.mark.parametrize(("radius", "amplitude"), [(4, 30000), (12, 2000), (6, -800)])
def test_a_speck_takes_one_class_and_moves_no_statistic(radius, amplitude):
    speck = draw_disc(IMAGE.shape, (50, 100), radius)
    expected = nb.segment(IMAGE).fitted
    result = nb.segment(IMAGE + amplitude * speck)
    fitted = result.fitted
    assert fitted.normalization.ranges[0] == pytest.approx(expected.normalization.ranges[0], abs=1)
    assert fitted.relief_range[1] == pytest.approx(expected.relief_range[1], rel=0.05)
    gradients = expected.smoothing.squared_gradients
    assert fitted.smoothing.squared_gradients == pytest.approx(gradients, rel=0.05)
    assert compute_mean_dice(result.labels(5), np.where(speck > 0, 0, TRUTH)) > 0.98
    assert "did not set the contrast" in result.notes[0]


def test_scattered_dust_takes_one_class(rng):
    image, truth = make_tissue([800, 840, 880, 920], shape=(384, 384))
    dust = sum(draw_disc(image.shape, center, 2) for center in rng.random((50, 2)) * image.shape)
    labels = nb.segment(image + 5000 * dust).labels(5)
    assert compute_mean_dice(labels, np.where(dust > 0, 0, truth)) > 0.95


def test_hot_pixels_take_no_class(rng):
    is_hot = rng.random(IMAGE.shape) < 0.003
    assert compute_mean_dice(nb.segment(np.where(is_hot, 65535, IMAGE)).labels(4), TRUTH) > 0.97


@pytest.mark.parametrize("metal", [3071, 25000])
def test_tissues_keep_their_classes_beside_an_implant(metal):
    scan, truth = make_tissue([-1000, -100, 50, 500], shape=(12, 96, 96), noise=12)
    rod = draw_disc(scan.shape, (40, 40), 4)
    truth = np.where(rod > 0, 0, truth)
    expected = compute_mean_dice(nb.segment(scan).labels(4), truth)
    labels = nb.segment(scan + rod * (metal - scan)).labels(5)
    assert compute_mean_dice(labels, truth) > expected - 0.01


@pytest.mark.parametrize("amplitude", [60, 5000])
def test_sparse_signal_is_no_outlier(rng, amplitude):
    signal = draw_disc((384, 384), (90, 70), 8) + draw_disc((384, 384), (300, 250), 8)
    result = nb.segment(rng.normal(500 + amplitude * signal, 4))
    assert result.notes == ()
    assert result.fitted.normalization.ranges[0][1] > 500 + 0.9 * amplitude
    assert compute_mean_dice(result.labels(2), 1 + (signal > 0.5)) > 0.93


def test_sparse_signal_beside_a_speck_sets_the_range(rng):
    signal = draw_disc((384, 384), (90, 70), 14) + draw_disc((384, 384), (300, 250), 14)
    image = rng.normal(500 + 100 * signal + 20000 * draw_disc((384, 384), (200, 30), 3), 4)
    assert nb.segment(image).fitted.normalization.ranges[0][1] == pytest.approx(605, abs=10)


def test_without_clipping_a_bright_object_keeps_its_contrast():
    image, truth = make_blobs()
    image[truth == 1] *= 20
    values = nb.segment(image, nb.Recipe(clip_outliers=False)).oversegmentation.image.values
    assert np.corrcoef(values.ravel(), image.ravel())[0, 1] > 0.9999


def test_an_implant_does_not_split_the_nearest_class(rng):
    scan, truth = make_tissue([-1000, -100, 0], shape=(192, 192), noise=10)
    rod = draw_disc(scan.shape, (40, 40), 4)
    for index, center in enumerate(rng.uniform(70, 180, (8, 2))):
        bone = draw_disc(scan.shape, center, 7) > 0.5
        scan[bone] = rng.normal(500 + 60 * index, 10, bone.sum())
        truth[bone] = 4
    labels = nb.segment(scan + 15000 * rod).labels(5)
    assert compute_mean_dice(labels, np.where(rod > 0, 0, truth)) > 0.95


def test_an_implant_gets_a_class_although_an_inlier_is_clipped_too(rng):
    scan, truth = make_tissue([-1000, -100, 0], shape=(192, 192), noise=10)
    scan[150:152, 150:152] = 800
    rod = draw_disc(scan.shape, (40, 40), 6)
    labels = nb.segment(scan + 15000 * rod).labels(4)
    assert np.mean(labels[rod == 0] == labels[40, 40]) < 0.01
    assert compute_mean_dice(labels, np.where(rod > 0, 0, truth)) > 0.95
