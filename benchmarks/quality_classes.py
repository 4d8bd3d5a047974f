"""Mean Dice of the `classes` preset on MRI and CT, clean and disturbed, beside multi-Otsu."""

import sys
from pathlib import Path

import numpy as np
from common import print_header, print_row, run_parts
from datasets import load_volume
from scipy import ndimage
from skimage.filters import threshold_multiotsu

import napari_basins as nb

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from disturbances import compute_mean_dice, draw_disc, make_gain_field

UNCORRECTED = nb.Recipe(exclude_artifacts=False, correct_illumination=False)
NOISE_SIGMA = 15  # gray values; white matter has about 215
OTSU_SIGMA = 0.7  # voxels; the best of 0.7, 1 and 1.5 on the noisy scan
# Hounsfield units of air, fat, soft tissue and bone. Voxels between them are not scored.
TISSUE_RANGES = (-1100, -850), (-140, -60), (20, 80), (350, 2000)
CT_SCANS = (
    "ct_mri_sarcoma/STS_002_CT_image.nii.gz",
    "ct_mri_sarcoma/STS_003_CT_image.nii.gz",
    "ct_totalseg/ct.nii.gz",
)


def score_recipes(image, truth, count, **options):
    """Return the mean Dice without the corrections and with them."""
    results = (nb.segment(image, recipe, **options) for recipe in (UNCORRECTED, "classes"))
    return [compute_mean_dice(result.labels(count), truth) for result in results]


def measure_mri(data):
    """Score three tissues inside the brain; the labels are computed from probability maps."""
    image, truth = (
        load_volume(data / f"mri_icbm152/{name}.nii.gz")[0] for name in ("t1", "labels")
    )
    box = ndimage.find_objects((truth > 0).astype(int))[0]
    image = image[box].astype(np.float32)
    truth = truth[box].astype(int)
    is_brain = truth > 0
    scans = {"clean": image, "noisy": np.random.default_rng(0).normal(image, NOISE_SIGMA)}
    for kind, amplitude in ("ramp", 0.1), ("ramp", 0.35), ("coil", 0.2), ("vignette", 0.35):
        field = make_gain_field(kind, image.shape, amplitude, is_brain)
        scans[f"{kind} bias of ±{amplitude:.0%}"] = image * field
    print_header("T1 scan", "Multi-Otsu", "Without corrections", "classes")
    for name, scan in scans.items():
        smoothed = ndimage.gaussian_filter(scan, OTSU_SIGMA) if name == "noisy" else scan
        otsu_labels = 1 + np.digitize(smoothed, threshold_multiotsu(smoothed[is_brain]))
        otsu_dice = compute_mean_dice(otsu_labels, truth)
        print_row(name, otsu_dice, *score_recipes(scan, truth, 3, mask=is_brain))


def measure_ct(data):
    """Score four tissues at five classes, and at six beside a metal rod."""
    print_header("CT scan", "Clean", "Clean, rod masked", "Implant, without corrections", "Implant")
    for name in CT_SCANS:
        image, spacing = load_volume(data / name)
        image = image[len(image) // 2 :][:16].astype(np.float32)
        rod = draw_disc(image.shape, np.array(image.shape[1:]) / 2, 4)
        conditions = [(image > low) & (image < high) & (rod == 0) for low, high in TISSUE_RANGES]
        truth = np.select(conditions, [1, 2, 3, 4])
        clean_dice = compute_mean_dice(nb.segment(image, spacing=spacing).labels(5), truth)
        masked = nb.segment(image, spacing=spacing, mask=rod == 0)
        masked_dice = compute_mean_dice(masked.labels(5), truth)
        scores = score_recipes(image + 15000 * rod, truth, 6, spacing=spacing)
        print_row(name.removesuffix(".nii.gz"), clean_dice, masked_dice, *scores)


if __name__ == "__main__":
    run_parts(__doc__, {"mri": measure_mri, "ct": measure_ct})
