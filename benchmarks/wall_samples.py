"""Labelled images of cells with walls: public data sets, disturbed copies of them, and phantoms.

Every image has bright walls. Label 0 is not scored.
"""

from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import label
from skimage.segmentation import find_boundaries


class Sample(NamedTuple):
    dataset: str
    name: str  # shared by an original and its copies
    image: np.ndarray
    truth: np.ndarray
    spacing: tuple | None = None
    is_original: bool = True
    is_map: bool = False  # whether the image is passed as `relief=`, and so is not smoothed
    mask: np.ndarray | None = None


def load_originals(data):
    """Return the unchanged samples of the public data sets."""
    samples = []
    for path in sorted(data.glob("em_isbi2012/images/*.png")):
        is_interior = np.asarray(Image.open(data / "em_isbi2012/labels" / path.name)) > 127
        image = 255 - np.asarray(Image.open(path), np.float32)
        samples.append(Sample("em_isbi2012", path.stem, image, label(is_interior, connectivity=1)))
    for part in ("train", "test"):
        image, probability, truth = (
            tifffile.imread(data / f"em3d_gala/{part}_{name}.tif")
            for name in ("image", "boundary_prob", "labels")
        )
        samples.append(Sample("em3d_gala", part, 255 - image.astype(np.float32), truth))
        samples.append(Sample("em3d_gala, boundary maps", part, 255 * probability, truth))
    image, truth = (
        tifffile.imread(data / f"cellwall_plantseg/ovule_{name}.tif")
        for name in ("image", "labels")
    )
    spacing = (0.235, 0.15, 0.15)
    return [
        *samples,
        Sample("cellwall_plantseg", "ovule", image.astype(np.float32), truth, spacing),
    ]


def reorient_volume(sample, rng):
    """Return all of an isotropic volume, whose large objects no crop shows, slightly changed."""
    axes = rng.permutation(3)
    zoom = rng.uniform(0.8, 1.1)
    image = ndimage.zoom(sample.image.transpose(axes), zoom, order=1)
    image = 255 * (image.clip(0, 255) / 255) ** np.exp(rng.uniform(-0.3, 0.3))
    image = rng.normal(image, rng.uniform(0, 0.2) * image.std()).astype(np.float32)
    truth = ndimage.zoom(sample.truth.transpose(axes), zoom, order=0)
    return sample._replace(dataset=f"{sample.dataset}, reoriented", image=image, truth=truth)


def augment_sample(sample, rng):
    """Return a crop of `sample` with another scale, contrast, sharpness, noise and shading."""
    image, truth, spacing = sample.image, sample.truth, sample.spacing
    if image.ndim == 3 and rng.random() < 0.4:
        plane = rng.integers(len(image))
        image, truth, spacing = image[plane], label(truth[plane], connectivity=1), None
    zoom = np.exp(rng.uniform(np.log(0.45), np.log(2.2 if image.ndim == 2 else 1.4)))
    max_shape = (448, 448) if image.ndim == 2 else (40, 90, 90)
    lengths = np.minimum(np.divide(max_shape, zoom).astype(int), image.shape)
    starts = rng.integers(np.subtract(image.shape, lengths) + 1)
    box = tuple(map(slice, starts, starts + lengths, strict=True))
    antialiasing_sigma = rng.choice([0, 0.5]) * np.sqrt(max(zoom**-2 - 1, 0))
    image = ndimage.zoom(ndimage.gaussian_filter(image[box], antialiasing_sigma), zoom, order=1)
    truth = label(ndimage.zoom(truth[box], zoom, order=0), connectivity=1)
    image = 255 * (image.clip(0, 255) / 255) ** np.exp(rng.uniform(-0.4, 0.4))
    image = ndimage.gaussian_filter(image, rng.choice([0, 0, 0.6, 1]))
    image = rng.normal(image, rng.choice([0, 0, 0.15, 0.4]) * image.std())
    if rng.random() < 0.4:
        image = (image - rng.choice([0, 255])) * draw_shading(image.shape, rng)
    return sample._replace(
        image=image.astype(np.float32), truth=truth, spacing=spacing, is_original=False
    )


def draw_shading(shape, rng):
    """Return a gain field that falls linearly or radially from 1 to between 0.25 and 0.7."""
    coordinates = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), -1)
    is_linear = rng.random() < 0.5
    field = coordinates @ rng.normal(size=len(shape)) if is_linear else (coordinates**2).sum(-1)
    return 1 - rng.uniform(0.3, 0.75) * (field - field.min()) / np.ptp(field)


def draw_smooth_noise(shape, sigma, rng):
    """Return Gaussian noise with unit variance and the correlation length `sigma`."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def draw_membrane_phantom(name, ndim, rng):
    """Return a simulated fluorescence image of cells with uneven membranes, vesicles and noise."""
    shape = (320, 320) if ndim == 2 else (48, 72, 72)
    diameter = np.exp(rng.uniform(np.log(11), np.log(100 if ndim == 2 else 36)))
    points = np.stack(np.indices(shape), -1).astype(np.float32)
    for axis in range(ndim):
        points[..., axis] += (
            rng.uniform(0, 0.08) * diameter * draw_smooth_noise(shape, diameter / 3, rng)
        )
    sites = rng.uniform(0, shape, (int(np.prod(shape) / diameter**ndim) + 2, ndim))
    truth = KDTree(sites).query(points)[1] + 1
    if rng.random() < 0.35:  # the specimen covers only a part of the field
        is_outside = (sites - np.divide(shape, 2)) @ rng.normal(size=ndim) > 0
        truth[is_outside[truth - 1]] = len(sites) + 1
    is_inside = truth <= len(sites)
    is_wall = find_boundaries(truth)
    width = rng.uniform(0.5, np.clip(diameter / 9, 0.8, 4))
    walls = is_wall * np.exp(rng.uniform(0, 0.4) * draw_smooth_noise(shape, diameter / 3, rng))
    cytoplasm = rng.uniform(0, rng.choice([0.02, 0.15, 0.3]), truth.max() + 1)[truth] / max(
        width, 1
    )
    cytoplasm *= np.exp(rng.uniform(0, 0.4) * draw_smooth_noise(shape, rng.uniform(1, 4), rng))
    vesicles = (rng.random(shape) < rng.choice([0, 1, 5]) / diameter**ndim) * (3 * width) ** (
        ndim - 1
    )
    image = ndimage.gaussian_filter(walls + is_inside * (cytoplasm + vesicles), width)
    image /= np.median(image[is_wall]) if is_wall.any() else 1
    if rng.random() < 0.3:
        image *= draw_shading(shape, rng)
    truth = label(truth, connectivity=1) * ~is_wall
    z_step = rng.choice([1, 1, 2, 3]) if ndim == 3 else 1
    image, truth = image[::z_step], truth[::z_step]
    if rng.random() < 0.3:  # saturated, like a network's boundary map
        image = np.tanh(rng.uniform(1, 2.5) * image)
    photon_count = np.exp(rng.uniform(np.log(6), np.log(20_000)))
    image = rng.poisson(photon_count * (image + rng.uniform(0, 0.3))) + rng.normal(
        0, 1, image.shape
    )
    image = ndimage.gaussian_filter(image, rng.choice([0, 0, 0.6, 1.5]))
    spacing = (z_step, 1, 1) if ndim == 3 else None
    return Sample("membrane phantoms", name, image.astype(np.float32), truth, spacing)


def draw_empty_field(name, ndim, rng):
    """Return white or correlated noise, which may have shading, an offset ramp and dead pixels."""
    shape = (256, 256) if ndim == 2 else (24, 64, 64)
    image = draw_smooth_noise(shape, rng.choice([0, 0, 0.6, 1, 1.5, 2]), rng)
    if rng.random() < 0.4:
        image = (image + rng.uniform(0, 40)) * draw_shading(shape, rng)
    if rng.random() < 0.4:
        image += (rng.random(shape) < 5e-4) * rng.choice([-20, 20])
    return Sample("empty fields", name, image.astype(np.float32), np.ones(shape, np.int32))


def draw_sparse_field(name, ndim, rng):
    """Return a dark field in which most pixels have caught no photon."""
    shape = (192, 192) if ndim == 2 else (20, 48, 48)
    image = rng.poisson(np.exp(rng.uniform(np.log(0.02), np.log(1.5))), shape)
    image = rng.normal(image, rng.choice([0, 0.1]))
    return Sample("empty fields", name, image.astype(np.float32), np.ones(shape, np.int32))


def draw_noisy_phantom(name, is_thick, rng):
    """Return 2D cells whose walls are either wide and noisy, or thin and barely above the noise."""
    shape = (256, 256)
    sites = rng.uniform(0, shape, (rng.integers(12, 40), 2))
    truth = KDTree(sites).query(np.stack(np.indices(shape), -1))[1] + 1
    half_width = rng.uniform(2, 6) if is_thick else 0
    is_wall = ndimage.distance_transform_edt(~find_boundaries(truth)) <= half_width
    walls = ndimage.gaussian_filter(is_wall.astype(float), 0.8 + half_width / 3)
    image = rng.normal(walls, rng.uniform(0.03, 0.2) if is_thick else rng.uniform(0.25, 0.55))
    return Sample("noisy phantoms", name, image.astype(np.float32), truth * ~find_boundaries(truth))


def draw_tessellation(shape, diameter, rng, min_diameter=12):
    """Return Voronoi cells that are regular or random, and may be smaller in one half."""
    ndim = len(shape)
    sites = []
    for half, pitch in enumerate(
        [diameter, max(diameter / rng.choice([1, 1, 2, 4]), min_diameter)]
    ):
        grid = np.argwhere(np.ones(np.ceil(np.divide(shape, pitch)).astype(int))) + 0.5
        points = pitch * (grid + rng.uniform(0.2, 0.6) * rng.uniform(-1, 1, grid.shape))
        sites.append(points[(points[:, -1] > shape[-1] / 2) == half])
    points = np.stack(np.indices(shape), -1).astype(np.float32)
    warp = rng.choice([0, 0.02, 0.04]) * diameter
    for axis in range(ndim):
        points[..., axis] += warp * draw_smooth_noise(shape, 12, rng)
    return label(KDTree(np.vstack(sites)).query(points)[1] + 1, connectivity=1)


def draw_weak_wall_phantom(name, ndim, rng):
    """Return cells of which some share a wall far weaker than the others, but above the noise."""
    shape = (288, 288) if ndim == 2 else (40, 72, 72)
    truth = draw_tessellation(shape, rng.uniform(20, 80 if ndim == 2 else 32), rng, 20)
    groups = rng.integers(rng.integers(2, 7), size=truth.max() + 1)[truth]
    weak_height = np.exp(rng.uniform(np.log(0.05), np.log(0.4)))
    walls = np.where(find_boundaries(groups), 1, weak_height * find_boundaries(truth))
    walls *= np.exp(rng.uniform(0, 0.25) * draw_smooth_noise(shape, 10, rng))
    width = rng.uniform(0.5, 1.8)
    image = width * ndimage.gaussian_filter(walls, width)
    noise = weak_height / np.exp(rng.uniform(np.log(3), np.log(25))) * (rng.random() < 0.85)
    image += noise * draw_smooth_noise(shape, rng.choice([0, 0, 0.5]), rng)
    return Sample("weak walls", name, image.astype(np.float32), truth * ~find_boundaries(truth))


def draw_even_wall_phantom(name, ndim, rng):
    """Return cells with equal walls. Those are scored too, so that a speck on one is a mistake."""
    shape = (192, 192) if ndim == 2 else (40, 64, 64)
    diameter = np.exp(rng.uniform(np.log(13), np.log(60 if ndim == 2 else 30)))
    truth = draw_tessellation(shape, diameter, rng)
    image = ndimage.gaussian_filter(1.0 * find_boundaries(truth), rng.uniform(0.5, 1.3))
    image = rng.normal(image, rng.choice([0.001, 0.005, 0.02, 0.1, 0.2]) * rng.uniform(0.5, 1))
    zoom = max(rng.choice([0.5, 0.5, 1, 1.5, 2, 3]), 13 / diameter) if ndim == 2 else 1
    image = ndimage.zoom(image, zoom, order=1).astype(np.float32)
    return Sample("even walls", name, image, ndimage.zoom(truth, zoom, order=0))


def draw_large_cell_phantom(name, rng):
    """Return a few cells that are wider than the window of the local contrast."""
    truth = draw_tessellation((400, 400), rng.uniform(110, 240), rng, min_diameter=100)
    image = ndimage.gaussian_filter(1.0 * find_boundaries(truth), rng.uniform(0.5, 1.3))
    image = rng.normal(image, np.exp(rng.uniform(np.log(0.001), np.log(0.03))))
    return Sample("even walls", name, image.astype(np.float32), truth)


def draw_empty_map(name, ndim, rng):
    """Return the smooth boundary map of a field without cells."""
    shape = (256, 256) if ndim == 2 else (32, 64, 64)
    relief = ndimage.gaussian_filter(rng.random(shape, np.float32), rng.uniform(0.8, 3))
    return Sample("empty fields", name, relief, np.ones(shape, np.int32), is_map=True)


def draw_touching_blobs(shape, radius, rng):
    """Return the labels of ellipsoids that overlap their neighbors up to a distinct neck."""
    ndim = len(shape)
    sites = np.empty((0, ndim))
    for site in rng.uniform(
        0, shape, (int(rng.uniform(0.1, 0.8) * np.prod(shape) / radius**ndim) + 2, ndim)
    ):
        if (np.linalg.norm(sites - site, axis=1) > 1.55 * radius).all():
            sites = np.vstack([sites, site])
    points = np.stack(np.indices(shape), -1).astype(np.float32)
    for axis in range(ndim):
        points[..., axis] += rng.uniform(0, 0.15) * radius * draw_smooth_noise(shape, radius, rng)
    distances, nearest = KDTree(sites).query(points)
    return (nearest + 1) * (distances < rng.uniform(0.85, 1, len(sites))[nearest] * radius)


def draw_distance_map(name, ndim, rng):
    """Return the negated distance to the walls of cells, or to the background around blobs."""
    shape = (256, 256) if ndim == 2 else (40, 64, 64)
    diameter = np.exp(rng.uniform(np.log(14), np.log(120 if ndim == 2 else 32)))
    mask = None
    if rng.random() < 0.5:
        truth = draw_tessellation(shape, diameter, rng)
        is_interior = ~find_boundaries(truth, mode=rng.choice(["thick", "inner"]))
    else:
        truth = draw_touching_blobs(shape, min(diameter / 2, 32), rng)
        is_interior = truth > 0
        mask = is_interior if rng.random() < 0.5 else None
    distances = ndimage.distance_transform_edt(is_interior) ** rng.choice([1, 1, 1, 0.6])
    relief = -ndimage.gaussian_filter(distances, rng.choice([0, 0, 1, 2]))
    relief += rng.choice([0, 0, 0.05]) * relief.std() * draw_smooth_noise(shape, 1, rng)
    truth = truth * ~find_boundaries(truth)
    is_map = rng.random() < 0.7
    return Sample("distance maps", name, relief.astype(np.float32), truth, is_map=is_map, mask=mask)


def build_noisy_samples(seed):
    """Return the phantoms at the limit of detection."""
    rng = np.random.default_rng(seed)
    samples = [draw_noisy_phantom(str(i), i % 2, rng) for i in range(14)]
    return samples + [draw_sparse_field(str(i), n, rng) for i, n in enumerate([2, 2, 2, 3] * 3)]


def build_samples(data, seed=0):
    """Return the originals, their augmented copies, and the phantoms."""
    rng = np.random.default_rng(seed)
    originals = load_originals(data)
    samples = list(originals)
    for sample in originals:
        copy_count = 3 if sample.image.ndim == 2 else 10
        samples += [augment_sample(sample, rng) for _ in range(copy_count)]
    samples += [draw_membrane_phantom(str(i), ndim, rng) for i, ndim in enumerate([2, 2, 3] * 22)]
    samples += [draw_empty_field(str(i), ndim, rng) for i, ndim in enumerate([2, 2, 2, 3] * 7)]
    samples += [draw_weak_wall_phantom(str(i), n, rng) for i, n in enumerate([2, 2, 3] * 9)]
    samples += [draw_distance_map(str(i), n, rng) for i, n in enumerate([2, 2, 3] * 20)]
    samples += [draw_even_wall_phantom(str(i), n, rng) for i, n in enumerate([2, 2, 2, 3] * 14)]
    samples += [draw_large_cell_phantom(f"large {i}", rng) for i in range(16)]
    samples += [draw_empty_map(f"map {i}", n, rng) for i, n in enumerate([2, 2, 2, 3] * 4)]
    volumes = [sample for sample in originals if sample.dataset == "em3d_gala"]
    samples += [reorient_volume(sample, rng) for sample in 3 * volumes]
    return samples + build_noisy_samples(seed + 1)
