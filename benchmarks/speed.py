"""The stages of the `classes` job beside their fastest peers."""

import diplib as dip
import fastcluster
import higra as hg
import numpy as np
import SimpleITK as sitk
from common import (
    compare_speed,
    convert_to_gray,
    load_nuclei_volume,
    load_photograph_mosaic,
    print_speed_header,
    run_parts,
)
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster

import napari_basins as nb
from napari_basins.core.regions.statistics import RegionStatistics


def generate_images(data):
    yield "2048²", convert_to_gray(load_photograph_mosaic(data)).astype(np.float32), 0.12
    yield "60×256×256", load_nuclei_volume(data).astype(np.float32), 0.06


def run_itk_diffusion(image, time_step):
    return sitk.CurvatureAnisotropicDiffusion(sitk.GetImageFromArray(image), time_step, 0.3, 1, 5)


def run_diplib_watershed(relief, level):
    depth = level * float(np.ptp(relief))
    return np.asarray(dip.Watershed(relief, connectivity=1, maxDepth=depth, flags={"labels"}))


def prepare_higra_watershed(relief):
    neighbors = hg.mask_2_neighbours(ndimage.generate_binary_structure(relief.ndim, 1))
    graph = hg.get_nd_regular_graph(relief.shape, neighbors)
    weights = hg.weight_graph(graph, relief, hg.WeightFunction.max)
    return lambda: hg.labelisation_watershed(graph, weights)  # building the graph is not timed


def report_smoothing(data):
    print_speed_header()
    for name, image, time_step in generate_images(data):
        compare_speed(
            f"Diffusion, {name}",
            lambda: nb.smooth(image, conductance=0.3, time_step=time_step, iterations=5),
            {"SimpleITK": lambda: run_itk_diffusion(image, time_step)},
        )
        compare_speed(
            f"Gaussian, σ = 2, {name}",
            lambda: nb.smooth(image, "gaussian", sigma=2),
            {"SciPy": lambda: ndimage.gaussian_filter(image, 2, mode="nearest")},
        )


def report_watershed(data):
    print_speed_header()
    for name, image, time_step in generate_images(data):
        relief = nb.relief(nb.smooth(image, time_step=time_step))
        compare_speed(
            f"Watershed, {name}",
            lambda: nb.oversegment(relief),
            {
                "DIPlib": lambda: run_diplib_watershed(relief, 0),
                "Higra": prepare_higra_watershed(relief),
            },
        )
        compare_speed(
            f"Watershed, level 0.02, {name}",
            lambda: nb.oversegment(relief, level=0.02),
            {"DIPlib": lambda: run_diplib_watershed(relief, 0.02)},
        )


def compute_basin_attributes(data, count, side=2048):
    """Return the mean and standard deviation of each color in `count` basins of the mosaic."""
    image = load_photograph_mosaic(data, side)
    basins = nb.oversegment(nb.relief(image, channel_axis=-1), max_basins=count)
    channels = np.moveaxis(image, -1, 0)[:, np.newaxis].astype(np.float32, order="C")
    statistics = RegionStatistics(channels, basins[np.newaxis])
    return np.hstack([statistics.means, np.sqrt(statistics.variances)])


def report_linkage(data):
    print_speed_header()
    points = compute_basin_attributes(data, 20_000)
    for method in ("ward", "single", "complete", "average"):
        peer = fastcluster.linkage_vector if method in ("ward", "single") else fastcluster.linkage
        compare_speed(
            f"{method.capitalize()}, 20,000 × 6",
            lambda: nb.linkage(points, method),
            {"fastcluster": lambda: peer(points, method)},
            peer_repeats=1,
        )


def run_job_with_peers(image):
    """Run the job with the fastest other libraries, and compute the curve from basin sums."""
    relief = sitk.GetArrayFromImage(sitk.GradientMagnitude(run_itk_diffusion(image, 0.12)))
    basins = run_diplib_watershed(relief, 0.08)
    sizes, sums, squares = (
        np.bincount(basins.ravel(), weights)[1:]
        for weights in (None, image.ravel(), image.ravel() ** 2)
    )
    is_present = sizes > 0
    sizes, sums, squares = sizes[is_present], sums[is_present], squares[is_present]
    means = sums / sizes
    points = np.c_[means, np.sqrt(np.maximum(squares / sizes - means**2, 0))]
    tree = fastcluster.linkage_vector(points, "ward")

    def compute_q(classes):
        area, total, square = (np.bincount(classes, w)[1:] for w in (sizes, sums, squares))
        terms = (square - total**2 / area) / (1 + np.log(area)) + area**-2.0
        return np.sqrt(len(area)) * terms.sum()

    lut = np.zeros(len(is_present) + 1, np.int32)
    lut[1:][is_present] = min(
        (fcluster(tree, count, "maxclust") for count in range(2, 21)), key=compute_q
    )
    return lut[basins]


def run_job(image):
    smoothed = nb.smooth(image, conductance=0.3, time_step=0.12, iterations=5)
    grouping = nb.cluster(image, nb.oversegment(nb.relief(smoothed), level=0.08))
    return grouping.labels(nb.assess(image, grouping, range(2, 21), error="squared").best("Q"))


def report_job(data):
    print_speed_header()
    image = convert_to_gray(load_photograph_mosaic(data)).astype(np.float32)
    peers = {"SimpleITK + DIPlib + fastcluster + NumPy": lambda: run_job_with_peers(image)}
    compare_speed(
        "Whole job, grey 2048², level 0.08", lambda: run_job(image), peers, peer_repeats=1
    )


if __name__ == "__main__":
    run_parts(
        __doc__,
        {
            "smoothing": report_smoothing,
            "watershed": report_watershed,
            "linkage": report_linkage,
            "job": report_job,
        },
    )
