"""Invariants that hold under every preset."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as stn
from phantoms import make_blobs

import napari_basins as nb
from napari_basins.core.pipeline.presets import PRESETS

pytestmark = pytest.mark.parametrize("preset", PRESETS)


@st.composite
def draw_inputs(draw):
    shape = draw(stn.array_shapes(min_dims=2, max_dims=3, max_side=12))
    channel_count = draw(st.sampled_from([1, 2, 3, 5]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    image = rng.integers(0, draw(st.sampled_from([1, 2, 100])), (*shape, channel_count))
    mask = draw(st.none() | stn.arrays(bool, shape).filter(np.any))
    spacing = draw(st.tuples(*[st.sampled_from([0.5, 1, 7])] * len(shape)))
    return image, {"channel_axis": -1, "mask": mask, "spacing": spacing}


def assert_results_equal(result, expected):
    assert (result.counts, result.suggested) == (expected.counts, expected.suggested)
    assert np.array_equal(result.basins, expected.basins)
    assert np.array_equal(result.labels(), expected.labels())


@given(draw_inputs())
def test_every_cut_has_exactly_its_labels(preset, inputs):
    image, options = inputs
    result = nb.segment(image, preset, **options)
    mask = np.ones(image.shape[:-1], bool) if options["mask"] is None else options["mask"]
    assert np.array_equal(result.basins > 0, mask)
    assert all(np.isfinite(values).all() for values in result.curve.values.values())
    for count in {*result.counts[:4], result.counts[-1], result.suggested}:
        labels = result.labels(count)
        assert np.unique(labels[labels > 0]).tolist() == list(range(1, count + 1))
        assert not labels[~mask].any()


@given(draw_inputs(), st.sampled_from([">u2", "f2", "i1", "f4", "u8"]), st.integers(0, 2))
def test_dtype_and_layout_do_not_matter(preset, inputs, dtype, axis):
    image, options = inputs
    options["rgb"] = False
    other = np.asfortranarray(np.moveaxis(image, -1, axis).astype(dtype))
    other.flags.writeable = False
    result = nb.segment(other, preset, **options | {"channel_axis": axis})
    assert_results_equal(result, nb.segment(image, preset, **options))
    assert result.labels().flags.writeable


@given(draw_inputs(), st.sampled_from([(257, 0), (1 / 255, 0), (1e-9, 0), (1, 1e9), (3, -1000)]))
def test_gain_offset_and_unit_do_not_matter(preset, inputs, affine):
    image, options = inputs
    gain, offset = affine
    options_in_meters = options | {"spacing": np.multiply(options["spacing"], 1.3e-6)}
    changed = nb.segment(image * gain + offset, preset, **options_in_meters)
    assert_results_equal(changed, nb.segment(image, preset, **options))


@given(draw_inputs())
def test_pixels_outside_the_mask_enter_no_statistic(preset, inputs):
    image, options = inputs
    other = image if options["mask"] is None else np.where(options["mask"][..., None], image, 9999)
    assert_results_equal(nb.segment(other, preset, **options), nb.segment(image, preset, **options))


def test_nonfinite_pixels_get_label_0_and_are_counted(preset):
    image = make_blobs()[0]
    image[3, 4], image[40, 50:52] = np.nan, [np.inf, -np.inf]
    original = image.copy()
    with pytest.warns(UserWarning, match="3 pixels"):
        result = nb.segment(image, preset)
    assert np.array_equal(result.basins == 0, ~np.isfinite(image))
    assert np.array_equal(image, original, equal_nan=True)


def test_a_boolean_image_equals_its_uint8_copy(preset):
    image = make_blobs()[1] > 0
    assert_results_equal(nb.segment(image, preset), nb.segment(image.astype(np.uint8), preset))


def test_a_constant_image_has_one_basin(preset):
    result = nb.segment(np.full((20, 20), 7), preset)
    assert result.basins.max() == len(result.counts) == 1


def test_the_number_of_threads_does_not_matter(preset, tmp_path):
    image = np.tile(make_blobs()[0], (4, 5))
    np.save(tmp_path / "image.npy", image)
    script = (
        "import numpy as np, napari_basins as nb;"
        f"np.save('labels.npy', nb.segment(np.load('image.npy'), {preset!r}).labels())"
    )
    thread_limits = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    environment = os.environ | thread_limits | {"NUMBA_NUM_THREADS": "5"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert np.array_equal(np.load(tmp_path / "labels.npy"), nb.segment(image, preset).labels())
