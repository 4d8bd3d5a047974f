import dask.array
import imagecodecs
import numpy as np
import pytest
from disturbances import compute_mean_dice, draw_scale_bar, make_tissue
from phantoms import make_blobs
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.transform import rotate

import napari_basins as nb
from napari_basins.core.artifacts.exclusion import Artifacts
from napari_basins.core.artifacts.morphology import dilate_mask

IMAGE, TRUTH = make_tissue([800, 840, 880])
ROWS, COLUMNS = np.indices(IMAGE.shape) - 79.5
PAD_WIDTHS = (30, 7), (0, 50)


@pytest.mark.parametrize("fill_value", [0, 840, 4095])
@pytest.mark.parametrize("preset", ["classes", "regions", "nuclei", "dark-walls"])
def test_padding_is_unlabeled_and_moves_no_range(preset, fill_value):
    expected = nb.segment(IMAGE, preset).fitted
    result = nb.segment(np.pad(IMAGE, PAD_WIDTHS, constant_values=fill_value), preset)
    assert np.array_equal(result.basins > 0, np.pad(TRUTH, PAD_WIDTHS) > 0)
    assert result.fitted.normalization == expected.normalization
    assert result.fitted.relief_range == pytest.approx(expected.relief_range, rel=0.02, abs=0.05)
    assert "blank border" in result.notes[0]


@pytest.mark.parametrize("angle", [3, 30])
def test_the_interpolated_rim_of_a_rotated_tile_takes_no_class(angle):
    result = nb.segment(rotate(IMAGE, angle, resize=True, order=1))
    truth = rotate(TRUTH, angle, resize=True, order=0, preserve_range=True).astype(int)
    assert result.fitted.artifacts.padding.rim_width == 1
    assert compute_mean_dice(result.labels(3), truth) > 0.97


def test_blank_slices_are_padding():
    volume, truth = make_tissue([800, 860], shape=(24, 32, 32))
    widths = (4, 2), (0, 0), (0, 0)
    assert np.array_equal(nb.segment(np.pad(volume, widths)).basins > 0, np.pad(truth, widths) > 0)


def test_a_circular_aperture_is_padding():
    image = make_tissue([[200, 90, 150], [90, 60, 160], [220, 200, 210]])[0]
    is_inside = np.hypot(ROWS, COLUMNS) < 76
    result = nb.segment(image * is_inside[..., np.newaxis], channel_axis=-1)
    assert np.array_equal(result.basins > 0, is_inside)


def make_images_without_artifacts():
    radii = np.hypot(ROWS, 1.2 * COLUMNS) + 4 * np.sin(5 * np.arctan2(ROWS, COLUMNS))
    flat_bar = np.zeros((96, 96))
    flat_bar[20:24, 10:70] = 200
    flat_bar[40:80, 20:60] = 100
    nuclei = ndimage.gaussian_filter(make_blobs()[0], 1.5)
    return {
        "stripped skull": IMAGE * (radii < 65),
        "constant wall": np.where(abs(ROWS - 0.4 * COLUMNS) < 2, 900, IMAGE),
        "flat phantom": flat_bar,
        "clipped background": (nuclei - 40).clip(0),
        "clipped air": np.where(abs(COLUMNS) < 30, IMAGE, (IMAGE % 7 - 3).clip(0))
        * (abs(COLUMNS) < 72),
        "grid of walls": np.where((ROWS % 40 < 1) | (COLUMNS % 40 < 1), 0, IMAGE),
        "saturated objects": nuclei.clip(max=200),
    }


@pytest.mark.parametrize("name", make_images_without_artifacts())
def test_constant_parts_of_a_specimen_are_kept(name):
    result = nb.segment(make_images_without_artifacts()[name])
    assert result.fitted.artifacts == Artifacts()
    assert result.basins.all()


@pytest.mark.parametrize("value", [0, 950, 65535])
def test_a_scale_bar_takes_no_class(value):
    is_drawn = draw_scale_bar(IMAGE.shape)
    result = nb.segment(np.where(is_drawn, value, IMAGE))
    assert result.basins.all()
    assert compute_mean_dice(result.labels(3), TRUTH) > 0.98
    assert result.notes == ("A burnt-in scale bar and its text were ignored.",)


def compress_jpeg(image):
    return imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(image.round().astype(np.uint8), 85))


def annotate_image(image, color, rectangles, backing_color=None):
    """Burn `rectangles` and an antialiased caption into a 160² RGB image."""
    picture = Image.fromarray(image.round().astype(np.uint8))
    drawing = ImageDraw.Draw(picture)
    if backing_color:
        drawing.rectangle((96, 128, 156, 156), backing_color)
    for rectangle in rectangles:
        drawing.rectangle(rectangle, color)
    drawing.text((108, 130), "50 um", color, ImageFont.load_default(12))
    return np.asarray(picture)


BAR = (102, 148, 150, 151)
ANNOTATIONS = {
    "white": ("white", [BAR]),
    "black": ("black", [BAR]),
    "yellow": ("yellow", [BAR]),
    "with ticks": ("white", [BAR, (102, 145, 103, 154), (149, 145, 150, 154)]),
    "one pixel thick": ("white", [(102, 150, 150, 150)]),
    "vertical": ("white", [(150, 100, 153, 150)]),
    "on a black box": ("white", [BAR], "black"),
    "on a white box": ("black", [BAR], "white"),
}


@pytest.mark.parametrize(
    ("name", "is_compressed"),
    [*((name, False) for name in ANNOTATIONS), ("white", True), ("on a black box", True)],
)
def test_each_style_of_scale_bar_takes_no_class(name, is_compressed):
    clean, truth = make_tissue([[100, 110, 100], [125, 135, 125], [150, 160, 150]])
    image = annotate_image(clean, *ANNOTATIONS[name])
    truth = np.where(dilate_mask((image != clean.round()).any(axis=-1), 2), 0, truth)
    result = nb.segment(compress_jpeg(image) if is_compressed else image, channel_axis=-1)
    assert result.fitted.artifacts.overlay
    assert compute_mean_dice(result.labels(3), truth) > 0.97


def test_a_bar_among_saturated_objects_changes_only_its_surroundings(rng):
    image = np.where(ndimage.binary_dilation(rng.random(IMAGE.shape) < 0.01), 950, IMAGE)
    result = nb.segment(np.where(draw_scale_bar(IMAGE.shape), 950, image))
    assert result.fitted.artifacts.overlay
    assert result.oversegmentation.image.inlier_mask[0, :120].all()


@pytest.mark.parametrize("fill_value", [0, 255])
def test_the_ringing_of_compressed_padding_takes_no_class(fill_value):
    image, truth = make_tissue([110, 130, 150])
    widths = (21, 0), (45, 37)
    result = nb.segment(compress_jpeg(np.pad(image, widths, constant_values=fill_value)))
    truth = np.pad(truth, widths)
    assert np.array_equal(result.basins > 0, truth > 0)
    assert compute_mean_dice(result.labels(3), truth) > 0.97


def test_the_text_of_an_information_strip_is_padding():
    strip = 4095 * draw_scale_bar((40, 160))
    result = nb.segment(np.vstack([IMAGE, strip]))
    assert np.array_equal(result.basins > 0, np.pad(TRUTH, ((0, 40), (0, 0))) > 0)


def test_a_skull_stripped_slab_has_no_padding():
    slab = make_tissue([800, 860], shape=(24, 160, 160))[0]
    assert nb.segment(slab * (make_images_without_artifacts()["stripped skull"] > 0)).basins.all()


def test_chunks_and_saved_models_exclude_the_same_pixels(tmp_path):
    image = np.pad(np.where(draw_scale_bar(IMAGE.shape), 4095, IMAGE), ((0, 0), (130, 0)))
    result = nb.segment(image)
    result.to_model(3).save(tmp_path / "tissue.basins-model")
    model = nb.load_model(tmp_path / "tissue.basins-model")
    assert np.array_equal(nb.segment(image, model).labels(), result.labels(3))
    chunked = nb.segment(dask.array.from_array(image), model, chunk=80).labels().compute()
    assert (chunked == result.labels(3)).mean() >= 0.995


def test_a_model_finds_the_padding_of_each_image():
    result = nb.segment(IMAGE)
    labels = nb.segment(np.pad(IMAGE, PAD_WIDTHS), result.to_model(3)).labels()
    assert (labels == np.pad(result.labels(3), PAD_WIDTHS)).mean() >= 0.995


@pytest.mark.parametrize("settings", [{"exclude_artifacts": False}, {"normalize": False}])
def test_a_recipe_can_keep_the_padding(settings):
    result = nb.segment(np.pad(IMAGE, PAD_WIDTHS), nb.Recipe(**settings))
    assert result.basins.all()
    assert not any("border" in note for note in result.notes)


@pytest.mark.parametrize("radii", [(0, 1, 2), (3, 0, 9)])
def test_dilation_equals_scipy(rng, radii):
    mask = rng.random((9, 12, 8)) < 0.01
    expected = ndimage.maximum_filter(mask, 2 * np.array(radii) + 1)
    assert np.array_equal(dilate_mask(mask, radii), expected)
