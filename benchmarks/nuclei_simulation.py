"""Simulated fields of nuclei with their labels, and empty fields. Lengths are in pixels."""

import io

import numpy as np
from nuclei_samples import FOLD_COUNT, Sample, make_chromocenters, make_smooth_field
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

# The layouts and shapes of a field, with their probabilities.
KINDS = {
    "round": 0.26,
    "single": 0.06,
    "grid": 0.05,
    "rows": 0.06,
    "clumps": 0.15,
    "confluent": 0.12,
    "tubes": 0.18,
    "lobes": 0.12,
}


def simulate_sample(index, ndim, rng):
    """Return nuclei of one or two sizes, apart or touching, under a simulated microscope."""
    kind = rng.choice(list(KINDS), p=list(KINDS.values()))
    max_radius = {"round": 170, "tubes": 14}.get(kind, 22) if ndim == 2 else 9
    radius = np.exp(rng.uniform(np.log(2.5 if ndim == 2 else 3.5), np.log(max_radius)))
    spacing = np.array([rng.choice([1, 1, 2, 3.5]), 1, 1][-ndim:])
    side = radius * (13 if ndim == 2 else 8) * {"round": 1, "confluent": 1}.get(kind, 4.4 - ndim)
    extents = np.full(ndim, min(side, max(420, 3.5 * radius)))
    if kind == "single" and ndim == 2:  # the crop of one nucleus
        radius = rng.uniform(20, 170)
        extents = radius * rng.uniform(2.4, 3.4, 2)
    if ndim == 3:
        extents[0] = radius * rng.uniform(1.2, 6)
    stretch = np.ones(ndim)
    if kind in ("confluent", "grid") and ndim == 2 and rng.random() < 0.5:  # a columnar epithelium
        stretch[0] = rng.uniform(1.5, 3.5)
    truth, depths = _draw_nuclei(kind, radius, extents / stretch, spacing / stretch, rng)
    image = _stain_nuclei(truth, depths, radius / spacing, rng)
    if ndim == 2 and radius > 9 and truth.any() and rng.random() < 0.25:
        image = image + image[truth > 0].mean() * make_chromocenters(truth, rng)
    if kind == "round" and rng.random() < 0.15:  # the nuclei lie in a stained spheroid
        points = np.moveaxis(np.indices(truth.shape), 0, -1) / truth.shape - 0.5
        is_body = np.linalg.norm(points / rng.uniform(0.3, 0.5, ndim), axis=-1) < 1
        truth *= np.isin(truth, truth[~is_body], invert=True)
        image = image * (truth > 0) + rng.uniform(0.5, 2) * is_body
    if kind == "confluent":  # only a dim line parts the nuclei
        is_seam = ndimage.minimum_filter(truth, 2) != ndimage.maximum_filter(truth, 2)
        image *= 1 - rng.uniform(0.4, 1) * is_seam
    blur = rng.choice([0, 0.7, 1, radius / (20 if kind == "single" else 7)])
    image = ndimage.gaussian_filter(image, blur * np.sqrt(spacing) / spacing)
    image += rng.normal(0, rng.choice([0, 0.03, 0.05, 0.1, 0.2, 0.5]), truth.shape)
    if rng.random() < 0.1:  # saturation
        image = image.clip(max=rng.uniform(0.6, 1.2))
    elif rng.random() < 0.06 and kind != "confluent":
        image = np.float32(truth > 0)
    return Sample("simulated", index % FOLD_COUNT, np.float32(image), truth, tuple(spacing))


def simulate_empty_sample(index, rng):
    """Return white or processed noise, on a flat or a shaded background."""
    shape = (40, 64, 64) if rng.random() < 0.15 else (256, 256)
    is_small = rng.random() < 0.35  # then vignetting has the size of a nucleus
    noise = rng.normal(size=shape)
    kind = rng.choice(["blurred", "blurred", "photons", "median", "enlarged", "compressed"])
    if kind == "blurred" or len(shape) == 3:
        noise = ndimage.gaussian_filter(noise, rng.choice([0, 0.7, 1.2, 2, 3, 5]))
    elif kind == "photons":
        counts = rng.poisson(10 ** rng.uniform(-1.5, 0), shape)
        noise = ndimage.gaussian_filter(np.float32(counts), rng.uniform(0.7, 2))
    elif kind == "median":
        noise = ndimage.median_filter(noise, rng.choice([3, 5, 9]))
    elif kind == "enlarged":
        factor = rng.integers(2, 10)
        corner = noise[: 256 // factor + 1, : 256 // factor + 1]
        noise = ndimage.zoom(corner, factor, order=rng.choice([0, 0, 1]))[:256, :256]
    else:
        file = io.BytesIO()
        picture = Image.fromarray(np.uint8(100 + rng.uniform(2, 6) * noise))
        picture.save(file, "JPEG", quality=int(rng.integers(20, 70)))
        noise = np.asarray(Image.open(file)) - 100.0
    if is_small:
        noise = noise[..., : rng.integers(40, 130), : rng.integers(40, 130)]
    shape = noise.shape
    field = make_smooth_field(shape, rng)
    if is_small or rng.random() < 0.3:  # vignetting
        squares = sum(grid**2 for grid in np.ogrid[tuple(slice(-1, 1, n * 1j) for n in shape)])
        field = 1 / (1 + 10 ** rng.uniform(-2, 0) * squares) ** 2
        field = rng.choice([-1, 1]) * field / np.ptp(field)
    image = (
        noise / (noise.std() or 1)
        + rng.choice([10, 30, 100] if is_small else [0, 0, 0.5, 2, 10, 40]) * field
    )
    if rng.random() < 0.3:  # few gray levels
        image = np.round(image * rng.uniform(0.5, 2))
    return Sample("empty", index % FOLD_COUNT, image, np.zeros(shape, np.int32))


def _draw_nuclei(kind, radius, extents, spacing, rng):
    """Return the labels, and each pixel's distance from its nucleus's axis, in local radii."""
    ndim = len(extents)
    shape = tuple(np.ceil(extents / spacing).astype(int).clip(2))
    points = np.moveaxis(np.indices(shape, np.float32), 0, -1) * np.float32(spacing)
    depths = np.ones(shape, np.float32)
    truth = np.zeros(shape, np.int32)
    balls = np.empty((0, ndim + 1))
    min_distance = rng.uniform(0.8, 1.3) if kind == "round" else rng.uniform(1, 1.6)
    if kind == "clumps":
        min_distance = rng.uniform(0.75, 1)
    elongation = rng.choice([0, 0.15, 0.3, 0.5]) if kind == "round" else rng.choice([0, 0.15])
    small_size = rng.choice([1, 1, 1, rng.uniform(0.3, 0.6)]) if kind == "round" else 1
    irregular_fraction = rng.choice([1, 1, 0.3]) * (kind in ("tubes", "lobes"))
    length, curvature = np.exp(rng.uniform(np.log(4), np.log(30))), rng.choice([0, 0.5, 1.5, 4])
    clump_fraction, direction = rng.choice([0.5, 0.75, 0.9]), rng.normal(size=ndim)
    taper = rng.choice([0, 0, 0.5, 0.9])
    attempt_count = rng.choice([3, 20, 80, 200] if kind == "round" else [40, 80, 200])
    if kind == "confluent":
        min_distance, attempt_count = rng.uniform(0.65, 0.8), 1500
    centers = rng.uniform(0, extents, (attempt_count, ndim))
    if kind == "single":
        centers = rng.normal(extents / 2, radius / 10, (1, ndim))
    elif kind in ("grid", "rows"):
        pitch = np.full(ndim, radius * 1.9 * 2.4 ** rng.random())
        if kind == "rows":  # of touching nuclei, as in a simple epithelium
            pitch[:-1] = radius * rng.uniform(2.5, 6)
            pitch[-1] = radius * rng.uniform(1.65, 2.05)
            min_distance = 0.7
        centers = (np.argwhere(np.ones(np.ceil(extents / pitch).astype(int))) + 0.5) * pitch
        centers = rng.normal(centers, pitch.min() * rng.uniform(0, 0.06))
    spread = rng.uniform(0, 0.15) if kind == "rows" else 0.15
    for label, center in enumerate(centers, 1):
        size = max(radius * rng.choice([1, small_size]) * (1 + rng.uniform(-spread, spread)), 2.4)
        if kind == "clumps" and len(balls) and rng.random() < clump_fraction:
            direction = direction / np.linalg.norm(direction) + rng.normal(0, curvature / 2, ndim)
            distance = min_distance * rng.uniform(1, 1.1) * (balls[-1, -1] + size)
            center = balls[-1, :-1] + distance * direction / np.linalg.norm(direction)
        if rng.random() >= irregular_fraction:
            chain = np.array([[*center, size * (1.5 if irregular_fraction else 1)]])
        elif kind == "tubes":
            chain = _build_chain(center, size, *_shape_tube(length, curvature, taper, rng), rng)
        else:
            chain = _build_chain(center, size, *_shape_lobes(rng), rng)
        distances = np.linalg.norm(balls[:, np.newaxis, :-1] - chain[:, :-1], axis=-1)
        if (distances < min_distance * (balls[:, -1:] + chain[:, -1])).any():
            continue
        balls = np.vstack([balls, chain])
        angles = rng.uniform(0, 2 * np.pi, 3) * [1, ndim - 2, ndim - 2]
        rotation = Rotation.from_euler("zyx", angles).as_matrix()[:ndim, :ndim]
        proportions = np.exp(elongation * rng.uniform(-1, 1, ndim))
        for *center, size in chain:
            axes = size * proportions
            corners = ((center + np.array([[-1], [1]]) * axes.max()) / spacing + [[0], [1]]).clip(0)
            box = tuple(map(slice, *corners.astype(int), strict=True))
            depth = np.linalg.norm((points[box] - center) @ rotation / axes, axis=-1)
            truth[box][depth < depths[box]] = label
            depths[box] = np.minimum(depths[box], depth)
    return truth, depths


def _shape_tube(length, curvature, taper, rng):
    """Return the length, the total turn in radians, and the widths along it; all relative."""
    length *= rng.uniform(0.6, 1.3)
    widths = np.sqrt(1 - taper * np.linspace(-1, 1, int(3 * length)) ** 2)
    return length, min(curvature * rng.uniform(0.5, 1.2), 0.55 * length), widths


def _shape_lobes(rng):
    """Return what `_shape_tube` does, for 3 to 5 unequal lobes that bridges join."""
    lobe_count = rng.integers(3, 6)
    positions = np.linspace(0, lobe_count - 1, 8 * lobe_count - 7)
    widths = np.interp(positions, range(lobe_count), rng.uniform(0.75, 1.2, lobe_count))
    widths *= 1 - rng.uniform(0.4, 0.75) * np.abs(np.sin(np.pi * positions)) ** rng.uniform(1, 2)
    length = (lobe_count - 1) * rng.uniform(2.2, 3)
    return length, min(rng.uniform(0.4, 1.5) * (lobe_count - 1), 4.5), widths


def _build_chain(start, radius, length, turn, widths, rng):
    """Return the (n, axes + 1) centers and radii of balls along an arc."""
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, turn, len(widths))
    slopes = np.full(len(widths), rng.normal(0, 0.3))
    steps = np.column_stack([slopes, np.sin(angles), np.cos(angles)])[:, -len(start) :]
    centers = np.cumsum(steps, axis=0) * length * radius / len(widths)
    return np.column_stack([start + centers - centers.mean(axis=0), (radius * widths).clip(1.2)])


def _stain_nuclei(truth, depths, radii, rng):
    """Return even, domed, hollow or ring-like nuclei, with texture and nucleoli."""
    gains = np.float32(rng.choice([1, 1, 1.5, 2, 6]) ** rng.random(truth.max() + 1))
    gains[0] = 0
    image = gains[truth] * (1 - rng.choice([0, 0, -0.6, 0.4]) * depths**2)
    if radii.max() > 6 and rng.random() < 0.2:  # a stain of the envelope
        image *= np.where(depths < rng.uniform(0.65, 0.85), rng.choice([0, 0, 0.2, 0.5]), 1)
    texture = rng.normal(size=truth.shape)
    texture = ndimage.gaussian_filter(texture, (radii / rng.uniform(5, 14)).clip(max=10))
    texture /= texture.std()
    if radii.max() > 6 and rng.random() < 0.15:  # nucleoli
        image *= 1 - rng.uniform(0.5, 0.9) * (texture < -1.2) * (depths < 0.75)
    return image * np.exp(rng.choice([0, 0.1, 0.25]) * texture)
