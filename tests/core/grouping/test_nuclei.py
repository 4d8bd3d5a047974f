import io

import dask.array as da
import numpy as np
import pytest
import skimage.data
from nuclear_phantoms import (
    DAB,
    EOSIN,
    HEMATOXYLIN,
    compute_f1,
    draw_arcs,
    draw_balls,
    expose_image,
    stain_tissue,
)
from phantoms import make_blobs
from PIL import Image
from scipy import ndimage
from skimage.measure import label

import napari_basins as nb
from napari_basins.core.grouping.nuclei.candidates import Pyramid
from napari_basins.core.grouping.nuclei.noise import is_noise
from napari_basins.core.grouping.nuclei.outlines import _find_edges
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.pipeline.segmentation import segment_image

NUCLEI = nb.Recipe.preset("nuclei")
TRUTH = draw_balls((200, 200), 10, 40)
SIGNAL = 100.0 * (TRUTH > 0)
ROWS, COLUMNS = np.indices(TRUTH.shape)


def segment_nuclei(image, **options):
    return nb.segment(image, "nuclei", **options).labels()


def draw_touching_disks():
    return (np.hypot(ROWS - 50, COLUMNS - 58) < 14) | (np.hypot(ROWS - 50, COLUMNS - 82) < 14)


@pytest.mark.parametrize(
    ("shape", "radius"), [((128, 128), 4), ((128, 128), 9), ((700, 700), 60), ((50, 80, 80), 8)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_size_and_polarity_are_estimated(shape, radius, sign):
    image, truth = make_blobs(shape, radius)
    labels = segment_nuclei(sign * image)
    assert compute_f1(labels, truth) == 1
    assert nb.compare(labels > 0, truth > 0)["Dice"] > 0.85


@pytest.mark.parametrize("shape", [(300, 300), (30, 64, 64)])
@pytest.mark.parametrize("vignetting", [0, 10, 100])
@pytest.mark.parametrize("correlation", [0, 1])
def test_noise_has_no_nuclei(shape, vignetting, correlation, rng):
    y, x = np.ogrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
    noise = ndimage.gaussian_filter(rng.normal(0, 10, shape), correlation)
    assert nb.segment(noise - vignetting * (y**2 + x**2), "nuclei").suggested == 0


def compress_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image.astype(np.uint8)).save(file, "JPEG", quality=30)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    "process_noise",
    [
        pytest.param(lambda noise: ndimage.gaussian_filter(noise, 4), id="blurred"),
        pytest.param(lambda noise: ndimage.gaussian_filter(noise, 3).astype(int), id="posterized"),
        pytest.param(lambda noise: ndimage.median_filter(noise.round(), 7), id="median"),
        pytest.param(lambda noise: np.kron(noise[:75, :75], np.ones((4, 4))), id="repeated"),
        pytest.param(lambda noise: ndimage.zoom(noise[:40, :40], 8, order=1), id="interpolated"),
        pytest.param(compress_jpeg, id="JPEG"),
    ],
)
def test_processed_noise_has_no_nuclei(process_noise, rng):
    image = process_noise(rng.normal(30, 4, (300, 300)))
    result = nb.segment(image, "nuclei")
    assert result.suggested == 0
    assert not nb.segment(image, result.to_model()).labels().any()


def test_a_texture_at_every_scale_is_not_noise(rng):
    layers = [
        sigma * ndimage.gaussian_filter(rng.normal(size=(400, 400)), sigma)
        for sigma in (2, 4, 8, 16, 32)
    ]
    peer_evidence = np.full(100, 0.4)
    for values, expected in [(layers[0], True), (sum(layers), False)]:
        signal = MultichannelImage.from_array(values).to_float()
        assert is_noise(Pyramid(signal, 16), peer_evidence, 4.5) == expected


def test_nuclei_are_found_in_processed_noise():
    image = compress_jpeg(ndimage.median_filter(expose_image(0.2 * SIGNAL), 5))
    assert compute_f1(segment_nuclei(image), TRUTH) == 1


@pytest.mark.parametrize(("depth", "z_spacing"), [(2, 1), (3, 4), (8, 10), (30, 1), (30, 3)])
def test_nuclei_that_run_through_all_planes(depth, z_spacing):
    truth = np.repeat(TRUTH[np.newaxis, :120, :120], depth, axis=0)
    labels = segment_nuclei(expose_image(100 * (truth > 0)), spacing=(z_spacing, 1, 1))
    assert compute_f1(labels, truth) == 1
    assert nb.compare(labels > 0, truth > 0)["Dice"] > 0.95


@pytest.mark.parametrize(
    "background",
    [
        pytest.param(400 * np.exp(-((ROWS - 80) ** 2 + COLUMNS**2) / 1e4), id="glow"),
        pytest.param(200 * (COLUMNS > 120), id="edge"),
    ],
)
def test_a_background_in_all_planes_does_not_make_a_stack_thin(background):
    truth = draw_balls((20, 200, 200), 8, 40, spacing=(4, 1, 1))
    labels = segment_nuclei(expose_image(100 * (truth > 0) + background), spacing=(4, 1, 1))
    assert compute_f1(labels, truth) > 0.95


def test_nuclei_that_drift_through_all_planes():
    truth = np.stack(
        [np.pad(TRUTH[:120, :120], [(0, 0), (z // 2, 16 - z // 2)]) for z in range(32)]
    )
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0))), truth) == 1


@pytest.mark.parametrize("planes", [np.s_[18:22], np.s_[:18], np.s_[22:], np.s_[2::5]])
def test_nuclei_that_are_cut_or_flattened_by_the_stack(planes):
    truth = draw_balls((40, 120, 120), 12, 40)[planes]
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0))), truth) == 1


@pytest.mark.parametrize(
    "truth",
    [
        pytest.param(draw_arcs(45, 0, 3), id="rods"),
        pytest.param(draw_arcs(90, 1, 4), id="fibers"),
        pytest.param(draw_arcs(40, 2, 7), id="kidneys"),
        pytest.param(draw_arcs(50, 4, 6), id="horseshoes"),
    ],
)
def test_long_bent_and_lobed_nuclei_stay_whole(truth):
    result = nb.segment(expose_image(100 * (truth > 0)), "nuclei")
    assert compute_f1(result.labels(), truth) == 1
    assert nb.compare(result.labels() > 0, truth > 0)["Dice"] > 0.9
    assert label(result.labels(result.counts[-1]), connectivity=1).max() == result.counts[-1]


def test_most_lobed_nuclei_stay_whole():
    truth = draw_arcs(56, 3, 7, lobe_count=4)
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0))), truth) > 0.85


def test_noise_that_fades_with_the_signal_is_equalized():
    truth = draw_balls((60, 60, 60), 7, 20)
    image = expose_image(100 * (truth > 0), 25) * np.geomspace(1, 0.1, 60)[:, None, None]
    result = nb.segment(image, "nuclei")
    assert result.fitted.grouping.geometry.attenuation == pytest.approx(np.log(10) / 2, rel=0.1)
    assert compute_f1(result.labels(), truth) == 1


def test_chunks_and_models_keep_long_nuclei_whole(tmp_path):
    truth = draw_arcs(70, 1.5, 4)
    image = expose_image(100 * (truth > 0))
    result = nb.segment(image, "nuclei")
    result.to_model().save(tmp_path / "rods.basins-model")
    assert np.array_equal(
        nb.segment(image, tmp_path / "rods.basins-model").labels(), result.labels()
    )
    assert compute_f1(segment_nuclei(da.from_array(image), chunk=130).compute(), truth) == 1


def test_chains_of_touching_nuclei_are_split():
    distances = np.hypot(ROWS % 40 - 20, COLUMNS % 19 - 9)
    truth = np.where((distances < 10) & (COLUMNS < 190), 1 + ROWS // 40 * 10 + COLUMNS // 19, 0)
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0))), truth) > 0.95


@pytest.mark.parametrize(("side", "radius", "pitch"), [(100, 2.5, 10), (400, 150, 400)])
def test_the_smallest_and_largest_nuclei(side, radius, pitch):
    truth = draw_balls((side, side), radius, pitch)
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0))), truth) == 1


def test_a_confluent_field():
    truth = draw_balls((200, 200), 11.5, 20)
    is_seam = ndimage.minimum_filter(truth, 2) != ndimage.maximum_filter(truth, 2)
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0) * ~is_seam)), truth) > 0.95


@pytest.mark.parametrize("interior", [0, 0.4])
def test_a_stain_of_the_nuclear_envelope(interior):
    signal = SIGNAL * np.where(ndimage.distance_transform_edt(TRUTH) < 3.5, 1, interior)
    assert compute_f1(segment_nuclei(expose_image(signal)), TRUTH) == 1


def test_saturated_nuclei():
    assert compute_f1(segment_nuclei(expose_image(3 * SIGNAL).clip(max=255)), TRUTH) == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_binary_mask_is_covered_exactly_and_split(sign):
    mask = draw_touching_disks() | (TRUTH > 0) & (ROWS > 80)
    labels = segment_nuclei(sign * mask.astype(int))
    assert np.array_equal(labels > 0, mask)
    assert labels.max() == 17


def test_two_faint_nuclei_in_a_large_field():
    truth = np.pad(TRUTH[:40, :40], [(700, 260), (100, 860)])
    truth[100:140, 800:840] = 2 * TRUTH[:40, :40]
    assert compute_f1(segment_nuclei(expose_image(16 * (truth > 0))), truth) == 1


@pytest.mark.parametrize(
    "signal",
    [
        pytest.param(SIGNAL * np.where(TRUTH == 13, 30, 1), id="one bright nucleus"),
        pytest.param(SIGNAL * np.where(TRUTH % 2, 0.25, 1), id="dim nuclei"),
        pytest.param(SIGNAL * 0.2 ** (COLUMNS / 200), id="shading"),
        pytest.param(SIGNAL + 400 * np.exp(-((ROWS - 80) ** 2 + COLUMNS**2) / 1e4), id="glow"),
        pytest.param(SIGNAL * (1 + 3 * (ROWS % 8 < 2) * (COLUMNS % 9 < 2)), id="chromocenters"),
    ],
)
def test_a_disturbance_loses_no_nucleus(signal):
    assert compute_f1(segment_nuclei(expose_image(signal)), TRUTH) == 1


@pytest.mark.parametrize("fill_value", [0, 1000])
def test_padding_and_a_scale_bar_lose_no_nucleus(fill_value):
    image = expose_image(SIGNAL).round()
    image[194:198, 130:190] = 4095
    labels = segment_nuclei(np.pad(image, 50, constant_values=fill_value))
    assert compute_f1(labels, np.pad(TRUTH, 50)) == 1


def test_two_sizes_are_both_found():
    truth = draw_balls((300, 300), [7, 21], 60)
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0))), truth) == 1


def test_a_spheroid_is_not_one_nucleus():
    truth = np.pad(draw_balls((200, 200), 7, 20), 100)
    is_body = np.hypot(*np.indices(truth.shape) - 200) < 145
    assert compute_f1(segment_nuclei(expose_image(100 * is_body + 80 * (truth > 0))), truth) > 0.98


@pytest.mark.parametrize(("side", "pitch"), [(480, 120), (1200, 300)])
def test_colonies_are_not_nuclei(side, pitch):
    truth = draw_balls((side, side), 6, 15)
    is_outside = draw_balls((side, side), 0.4 * pitch, pitch) == 0
    truth *= np.isin(truth, truth[is_outside], invert=True)
    haze = ndimage.gaussian_filter(60.0 * (truth > 0), 8)
    assert compute_f1(segment_nuclei(expose_image(100 * (truth > 0) + haze)), truth) > 0.98


def test_attenuation_with_depth_and_thick_planes():
    truth = draw_balls((30, 60, 60), 9, 30, spacing=(3, 1, 1))
    image = expose_image(200 * (truth > 0) * np.geomspace(1, 0.15, 30)[:, None, None])
    assert compute_f1(segment_nuclei(image, spacing=(3, 1, 1)), truth) == 1


def test_stained_tissue_with_lumens():
    is_tissue = (TRUTH > 0) | (np.hypot(ROWS % 80 - 40, COLUMNS % 80 - 40) > 14)
    image = stain_tissue((0.1 * is_tissue + 0.7 * (TRUTH > 0), HEMATOXYLIN), (is_tissue / 2, EOSIN))
    assert compute_f1(segment_nuclei(image, channel_axis=-1), TRUTH) == 1


def test_brown_and_blue_nuclei_are_both_found():
    is_positive = TRUTH % 2 == 1
    image = stain_tissue((0.1 + 0.6 * (TRUTH > 0) * ~is_positive, HEMATOXYLIN), (is_positive, DAB))
    assert compute_f1(segment_nuclei(image, channel_axis=-1), TRUTH) == 1


@pytest.mark.parametrize(
    ("nuclear_stain", "counterstain"),
    [
        pytest.param((0.21, 0.85, 0.48), (0, 0, 0), id="nuclear fast red"),
        pytest.param((0.98, 0.14, 0.13), (0, 0, 0), id="methyl green"),
        pytest.param((0.46, 0.83, 0.31), (0.9, 0.4, 0.2), id="Feulgen and light green"),
        pytest.param((0.58, 0.58, 0.58), (0.1, 0.3, 0.95), id="iron hematoxylin and picric acid"),
        pytest.param((0.75, 0.61, 0.26), (0.09, 0.95, 0.28), id="Giemsa"),
    ],
)
@pytest.mark.parametrize("strength", [0.3, 1.2])
def test_unusual_stains(nuclear_stain, counterstain, strength, rng):
    tissue = (0.3 + ndimage.gaussian_filter(rng.normal(size=TRUTH.shape), 3)).clip(0)
    image = stain_tissue(
        (strength * (TRUTH > 0), np.array(nuclear_stain)),
        (strength * tissue, np.array(counterstain)),
    )
    assert compute_f1(segment_nuclei(image, channel_axis=-1), TRUTH) > 0.95
    assert compute_f1(segment_nuclei(image.mean(axis=-1)), TRUTH) > 0.95


def test_blue_nuclei_in_a_brown_cytoplasm(rng):
    cytoplasm = (0.8 + 2 * ndimage.gaussian_filter(rng.normal(size=TRUTH.shape), 2)).clip(0)
    cytoplasm *= np.where(TRUTH > 0, 0.5, COLUMNS < 160)
    image = stain_tissue((0.4 * (TRUTH > 0), HEMATOXYLIN), (cytoplasm, DAB))
    result = nb.segment(image, "nuclei", channel_axis=-1)
    assert np.dot(result.fitted.grouping.source.stains.nuclear, HEMATOXYLIN) > 0.95
    assert compute_f1(result.labels(), TRUTH) > 0.9


def test_a_real_section_with_a_membrane_marker():
    result = nb.segment(skimage.data.immunohistochemistry(), "nuclei", channel_axis=-1)
    assert result.suggested > 100
    assert 3 < result.fitted.grouping.typical_radius < 10


def test_a_gland_does_not_outweigh_the_nuclei_beside_it():
    crop = skimage.data.immunohistochemistry()[128:384, 128:384]
    result = nb.segment(crop, "nuclei", channel_axis=-1)
    assert result.suggested > 20
    assert 3 < result.fitted.grouping.typical_radius < 10


def test_touching_nuclei_are_split_unless_the_diameter_says_otherwise():
    assert nb.segment(draw_touching_disks(), "nuclei").suggested == 2
    assert nb.segment(draw_touching_disks(), NUCLEI.replace(diameter=56)).suggested == 1


def test_cuts_are_connected_and_nested_and_1_is_the_suggested_height():
    result = nb.segment(expose_image(100 * (draw_balls((200, 200), 12, 23) > 0), 20), "nuclei")
    assert np.count_nonzero(result.grouping.heights[1:] > 1) == result.suggested
    for count in result.counts[:-1:3]:
        coarse, fine = result.labels(count), result.labels(count + 1)
        assert label(coarse, connectivity=1).max() == count
        assert set(fine[fine != coarse].tolist()) == {count + 1}


def test_polarity_selects_between_bright_and_dark_nuclei():
    image = expose_image(np.hstack([SIGNAL, -SIGNAL]))
    labels = nb.segment(image, NUCLEI.replace(polarity="dark")).labels()
    assert compute_f1(labels[:, 200:], TRUTH) == 1


def test_the_users_basins_are_kept():
    result = nb.segment(expose_image(SIGNAL), "nuclei", basins=TRUTH + 1)
    assert np.array_equal(result.basins, TRUTH + 1)
    assert nb.compare(result.labels(), TRUTH)["Dice"] == 1


def test_the_nuclear_channel_is_found_by_name_or_else_by_appearance():
    stripes = expose_image(300 * (ROWS % 30 < 9))
    other_truth = np.roll(TRUTH, 8, axis=1)
    channels = np.stack([stripes, expose_image(SIGNAL), expose_image(30 * (other_truth > 0))])
    result = nb.segment(channels[:2], "nuclei", channel_axis=0)
    assert compute_f1(result.labels(), TRUTH) == 1
    assert any("channel 2 of 2" in note for note in result.notes)

    named = MultichannelImage.from_array(channels, 0, channel_names=["actin", "GFP", "Hoechst"])
    assert compute_f1(segment_image(named, NUCLEI).labels(), other_truth) == 1
    labels = segment_image(named, NUCLEI.replace(nuclear_channel="gfp")).labels()
    assert compute_f1(labels, TRUTH) == 1
    with pytest.raises(ValueError, match="Channel 3 does not exist"):
        segment_image(named, NUCLEI.replace(nuclear_channel=3))


def test_the_mean_of_the_channels_shows_the_nuclei_of_each():
    image = np.stack([expose_image(SIGNAL * (parity == TRUTH % 2)) for parity in (0, 1)])
    labels = nb.segment(image, NUCLEI.replace(nuclear_channel="mean"), channel_axis=0).labels()
    assert compute_f1(labels, TRUTH) == 1


def test_a_foreground_map_is_covered_exactly_and_split(rng):
    is_foreground = draw_touching_disks()
    is_foreground[120:160, 20:30] = is_foreground[150:160, 20:70] = True
    labels = segment_nuclei(rng.random(TRUTH.shape), foreground=0.1 + 0.8 * is_foreground)
    assert np.array_equal(labels > 0, is_foreground)
    assert labels[50, 58] != labels[50, 82]


def test_chunks_agree_with_the_whole_image():
    truth = draw_balls((330, 370), [8, 11, 13], 27)
    image = stain_tissue((0.1 + 0.6 * (truth > 0), HEMATOXYLIN), (0.4 + 0 * truth, EOSIN))
    labels = segment_nuclei(da.from_array(image), channel_axis=-1, chunk=133).compute()
    expected = segment_nuclei(image, channel_axis=-1)
    assert compute_f1(labels, expected) == 1
    assert np.mean((labels > 0) == (expected > 0)) > 0.999


def test_a_seed_without_contrast_has_finite_edges():
    profiles = np.full((1, 14, 16), 12240, np.float32)
    profiles[0, 0, :2] += 500, -500
    is_inside = np.ones((1, profiles.size), bool)
    edges = _find_edges(profiles.reshape(1, -1), is_inside, np.ones(13, np.float32), 16)
    assert np.isfinite(edges).all()
