from itertools import combinations, pairwise

import dask.array
import nibabel
import numpy as np
import pytest
from disturbances import compute_mean_dice, make_gain_field, make_tissue
from phantoms import make_patchwork
from scipy.ndimage import gaussian_filter
from scipy.optimize import approx_fprime, minimize, rosen, rosen_der
from skimage.filters import threshold_multiotsu

import napari_basins as nb
from napari_basins.batch import sampling
from napari_basins.core.illumination.entropy import compute_field_entropy
from napari_basins.core.illumination.histograms import compute_class_errors
from napari_basins.core.illumination.quasi_newton import minimize_bounded

IMAGE, TRUTH = make_tissue([70, 110, 150, 190])
SHADED = IMAGE * make_gain_field("coil", IMAGE.shape, 0.4)
NOTE = "Uneven brightness across the image was corrected."


@pytest.mark.parametrize("shape", [(160, 160), (32, 48, 48)])
@pytest.mark.parametrize("kind", ["ramp", "vignette", "coil", "wave"])
def test_shaded_classes_are_recovered(kind, shape):
    image, truth = make_tissue([100, 140, 180], shape=shape)
    result = nb.segment(image * make_gain_field(kind, shape, 0.35))
    expected = compute_mean_dice(nb.segment(image).labels(3), truth)
    assert compute_mean_dice(result.labels(3), truth) > expected - 0.02
    assert result.notes == (NOTE,)


def test_an_additive_glow_is_corrected():
    labels = nb.segment(IMAGE + 200 * make_gain_field("vignette", IMAGE.shape, 0.4)).labels(4)
    assert compute_mean_dice(labels, TRUTH) > 0.98


@pytest.mark.parametrize("lab", [False, True])
def test_the_colors_of_an_rgb_image_share_one_field(lab):
    image, truth = make_tissue([[190, 120, 150], [130, 70, 150], [220, 200, 210]])
    image *= make_gain_field("vignette", truth.shape, 0.3)[..., np.newaxis]
    result = nb.segment(image, nb.Recipe(lab=lab), channel_axis=-1)
    assert len(result.fitted.shading.fields) == 1
    assert compute_mean_dice(result.labels(3), truth) > 0.98


def test_only_the_shaded_channel_is_corrected():
    fields = nb.segment(np.stack([IMAGE, SHADED]), channel_axis=0).fitted.shading.fields
    assert [field.channels for field in fields] == [(1,)]


@pytest.mark.parametrize("class_count", [2, 3, 6])
@pytest.mark.parametrize("noise", [0, 4, 30])
def test_large_uniform_regions_are_no_shading(class_count, noise):
    image = make_patchwork(class_count, class_count, noise=noise, patches_per_class=1)[0]
    assert nb.segment(image).fitted.shading.fields == ()


@pytest.mark.parametrize("kind", ["ramp", "coil"])
def test_a_smooth_image_without_classes_is_the_signal(rng, kind):
    assert nb.segment(rng.normal(200 * make_gain_field(kind, (128, 128), 0.5), 3)).notes == ()


def test_a_step_between_two_textures_is_no_shading(rng):
    texture = gaussian_filter(rng.normal(size=(160, 160)), 2)
    assert nb.segment(texture / texture.std() + 3 * (np.arange(160) > 70)).notes == ()


def test_a_recipe_can_keep_the_shading():
    result = nb.segment(SHADED, nb.Recipe(correct_illumination=False))
    assert result.notes == ()
    assert compute_mean_dice(result.labels(4), TRUTH) < 0.8


def test_gain_and_offset_do_not_change_the_correction():
    image = SHADED.round()
    assert np.array_equal(nb.segment(image * 37 - 9000).labels(4), nb.segment(image).labels(4))


def test_a_saved_model_and_its_chunks_apply_the_same_field(tmp_path):
    result = nb.segment(SHADED)
    result.to_model(4).save(tmp_path / "tissue.basins-model")
    model = nb.load_model(tmp_path / "tissue.basins-model")
    assert np.array_equal(nb.segment(SHADED, model).labels(), result.labels(4))
    chunked = nb.segment(dask.array.from_array(SHADED), model, chunk=50).labels().compute()
    assert (chunked == result.labels(4)).mean() >= 0.995


def test_a_field_is_fitted_on_the_tiles_of_a_large_frame(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_PIXELS", 200**2)
    monkeypatch.setitem(sampling._CLASS_TILE_SIDES, 2, 48)
    image, truth = make_tissue([100, 140, 180], shape=(400, 400))
    image *= make_gain_field("vignette", truth.shape, 0.35)
    labels = nb.segment(dask.array.from_array(image), chunk=200).labels(3).compute()
    assert compute_mean_dice(labels, truth) > 0.98


def test_a_model_fits_the_field_of_each_image():
    result = nb.segment(SHADED)
    labels = nb.segment(SHADED[::-1, ::-1], result.to_model(4)).labels()[::-1, ::-1]
    assert (labels == result.labels(4)).mean() > 0.98


def test_brain_tissues_with_and_without_a_bias_field(data_directory):
    image, truth = (
        nibabel.load(data_directory / f"mri_icbm152/{name}.nii.gz").get_fdata(dtype=np.float32)
        for name in ("t1", "labels")
    )
    truth = truth.astype(int)
    is_brain = truth > 0
    otsu_labels = 1 + np.digitize(image, threshold_multiotsu(image[is_brain]))
    result = nb.segment(image, mask=is_brain)
    clean_dice = compute_mean_dice(result.labels(3), truth)
    assert result.notes == ()
    assert clean_dice >= compute_mean_dice(otsu_labels, truth) - 0.01
    biased = nb.segment(image * make_gain_field("coil", image.shape, 0.3, is_brain), mask=is_brain)
    assert compute_mean_dice(biased.labels(3), truth) >= clean_dice - 0.06


def test_a_shaded_texture_without_classes_is_corrected(rng):
    texture = gaussian_filter(rng.normal(size=(256, 256)), 2)
    image = 100 + 40 * texture / texture.std()
    assert nb.segment(image).notes == ()
    shaded = nb.segment(image.clip(0) * make_gain_field("ramp", image.shape, 0.5))
    corrected = shaded.oversegmentation.image.values
    assert np.corrcoef(corrected.ravel(), image.ravel())[0, 1] > 0.97


def test_few_photographs_are_corrected(data_directory):
    paths = sorted(data_directory.glob("bsds500/images/val/*.jpg"))[:50]
    results = (nb.segment(nb.read(path).data, channel_axis=-1) for path in paths)
    assert sum(NOTE in result.notes for result in results) <= 5


def test_entropy_and_its_gradient(rng):
    values = rng.normal(size=4000)
    basis = rng.normal(size=(3, 4000))
    entropies = [compute_field_entropy(k * values, basis, np.zeros(4), 0.05)[0] for k in (1, 2)]
    assert entropies[1] - entropies[0] == pytest.approx(np.log(2), abs=0.02)
    point = np.array([0.5, 0.3, -0.2, 0.6])
    expected = approx_fprime(point, lambda p: compute_field_entropy(values, basis, p, 0.05)[0])
    assert compute_field_entropy(values, basis, point, 0.05)[1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("upper_bound", [0.7, 2])
def test_bounded_minimum_equals_scipy(upper_bound):
    bounds = np.array([-2.0, -2.0]), np.array([upper_bound, 2.0])
    start = np.array([0.5, 0.5])
    point = minimize_bounded(lambda p: (rosen(p), rosen_der(p)), start, bounds, 0.1, 1e-9)
    assert point == pytest.approx(minimize(rosen, start, bounds=np.transpose(bounds)).x, abs=1e-2)


def test_class_errors_equal_an_exhaustive_search(rng):
    values = np.sort(np.repeat(rng.choice(40, 9, replace=False), 10)).astype(float)
    for class_count, error in enumerate(compute_class_errors(values), 2):
        expected = min(
            sum(values[a:b].var() * (b - a) for a, b in pairwise([0, *cuts, 90]))
            for cuts in combinations(range(10, 90, 10), class_count - 1)
        )
        assert error == pytest.approx(expected / (90 * values.var()))
