"""Check the constants that detect padding, overlays, outliers, shading and bleaching.

Each detector sees images of several data sets, once as they are and once with its disturbance. A
constant is well chosen if a smaller and a larger value make no fewer errors.
"""

import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import print_header, print_row, run_parts
from datasets import load_picture, load_volume
from skimage.transform import rotate

import napari_basins as nb
from napari_basins.batch.frames import Frame
from napari_basins.batch.series_classes import SeriesProfile
from napari_basins.core.artifacts import outliers, overlay, padding, scale_bars
from napari_basins.core.illumination import bleaching, evidence, shading_fit
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.pipeline.fitted import FittedParameters
from napari_basins.core.pipeline.preprocessing import preprocess_image

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from disturbances import draw_disc, draw_scale_bar, make_gain_field

IMAGE_PATTERNS = {
    "fluorescence": "nuclei_dsb2018/images/*.png",
    "histology": "histology_dsb2018/images/*.png",
    "colon": "glas_colon/images/*.png",
    "EM": "em_isbi2012/images/*.png",
    "steel": "uhcs_steel/images/*.png",
    "photographs": "bsds500/images/train/*.jpg",
}
SCAN_PATHS = {"MRI": "mri_icbm152/t1.nii.gz", "CT": "ct_totalseg/ct.nii.gz"}
IMAGE_COUNT = 8  # of each data set
MAX_SIDE = 320  # pixels
FACTORS = 0.7, 1.4
FRAME_COUNT = 6
FIELD_KINDS = "ramp", "vignette", "coil", "wave"


def load_images(data):
    """Yield the name of a data set and one of its (C, Y, X) float32 images."""
    for name, pattern in IMAGE_PATTERNS.items():
        for path in islice(sorted(data.glob(pattern)), IMAGE_COUNT):
            pixels = np.atleast_3d(load_picture(path)[:MAX_SIDE, :MAX_SIDE])
            yield name, np.moveaxis(pixels, -1, 0).astype(np.float32)
    for name, path in SCAN_PATHS.items():
        voxels = load_volume(data / path)[0].astype(np.float32)
        for position in np.linspace(0.25, 0.65, IMAGE_COUNT):
            yield name, voxels[np.newaxis, int(position * len(voxels))]


def add_padding(image, index):
    fill_value = (image.min() - 50, image.max())[index % 2]
    angle = 11 * (index % 8) + 4
    return np.stack([rotate(c, angle, resize=True, cval=fill_value, order=1) for c in image])


def add_scale_bar(image, index):
    return np.where(draw_scale_bar(image.shape[1:]), image.max() * (1, 16)[index % 2], image)


def add_speck(image, index):
    disc = draw_disc(image.shape, (40, 50), image.shape[1] / 40)
    return image + (5, 40)[index % 2] * np.ptp(image) * disc


def add_shading(image, index):
    black = min(image.min(), 0)
    return black + (image - black) * make_gain_field(FIELD_KINDS[index % 4], image.shape[1:], 0.4)


def make_series(image, last_gain):
    """Return frames of a scene that drifts, with camera noise."""
    gains = np.geomspace(1, last_gain, FRAME_COUNT)
    frames = [gain * np.roll(image, 4 * index, axis=1) for index, gain in enumerate(gains)]
    return np.random.default_rng(0).normal(frames, np.ptp(image) / 200).astype(np.float32)


def fit_parameters(pixels, correct_illumination=False):
    image = MultichannelImage.from_array(pixels, 0, rgb=len(pixels) == 3)
    settings = nb.Recipe(correct_illumination=correct_illumination).get_settings("normalize")
    return preprocess_image(image, FittedParameters(), **settings)[1]


def detect_bleaching(series):
    frames = [Frame(pixels, is_rgb=len(pixels) == 3) for pixels in series]
    return SeriesProfile.from_frames(frames, nb.Recipe()).intensity_maps[-1][0].gain < 0.8


# By name: the modules of the constants, the disturbance, and the test for it.
DETECTORS = {
    "padding": ([padding], add_padding, lambda pixels: fit_parameters(pixels).artifacts.padding),
    "overlay": (
        [overlay, scale_bars],
        add_scale_bar,
        lambda p: fit_parameters(p).artifacts.overlay,
    ),
    "outliers": ([outliers], add_speck, lambda p: any(fit_parameters(p).normalization.fences)),
    "shading": (
        [shading_fit, evidence],
        add_shading,
        lambda p: fit_parameters(p, True).shading.fields,
    ),
    "bleaching": ([bleaching], lambda image, index: make_series(image, 0.5), detect_bleaching),
}


def count_errors(detector_name, images):
    """Return the false positives and the false negatives, by data set."""
    _, disturb, detect = DETECTORS[detector_name]
    false_positives = Counter()
    false_negatives = Counter()
    for index, (name, image) in enumerate(images):
        clean = make_series(image, 1) if detector_name == "bleaching" else image
        false_positives[name] += bool(detect(clean))
        false_negatives[name] += not detect(disturb(image, index))
    return false_positives, false_negatives


def measure_detection(data):
    """Print each detector's false positives and misses on each data set."""
    images = list(load_images(data))
    names = [*IMAGE_PATTERNS, *SCAN_PATHS]
    print_header(f"False alarms / misses, of {IMAGE_COUNT}", *names)
    for detector_name in DETECTORS:
        positives, negatives = count_errors(detector_name, images)
        print_row(detector_name, *(f"{positives[name]} / {negatives[name]}" for name in names))


def list_variants(module):
    """Yield the module with each float constant's name and its values at `FACTORS`."""
    for name, value in vars(module).items():
        if name.isupper() and isinstance(value, float):
            yield module, name, [value * factor for factor in FACTORS]
    if module is shading_fit:
        yield module, "EVIDENCE", [scale_evidence(factor) for factor in FACTORS]


def scale_evidence(factor):
    return {
        degree: limits._replace(
            min_start_gain=factor * limits.min_start_gain,
            min_gain=factor * limits.min_gain,
            min_texture_gain=factor * limits.min_texture_gain,
            min_overlap_gain=factor * limits.min_overlap_gain,
        )
        for degree, limits in evidence.EVIDENCE.items()
    }


def measure_sensitivity(data):
    """Print the errors on every third image when one constant is changed."""
    images = list(load_images(data))[::3]
    print_header("Constant", "Errors", *(f"at × {factor}" for factor in FACTORS))
    for detector_name, (modules, _, _) in DETECTORS.items():

        def sum_errors():
            return sum(counter.total() for counter in count_errors(detector_name, images))

        error_count = sum_errors()
        for module, name, values in [row for one in modules for row in list_variants(one)]:
            error_counts = []
            for value in values:
                with patch.object(module, name, value):
                    error_counts.append(sum_errors())
            print_row(f"{detector_name}: {name}", error_count, *error_counts)


if __name__ == "__main__":
    run_parts(__doc__, {"detection": measure_detection, "sensitivity": measure_sensitivity})
