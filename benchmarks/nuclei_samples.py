"""Images of nuclei with their labels: public data sets, and disturbed copies of them."""

from dataclasses import dataclass, replace

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.measure import label

FOLD_COUNT = 4
SCORED_SETS = ("nuclei_dsb2018", "histology_dsb2018", "monuseg_nuclei", "nuclei3d_plantseg")

_MAX_COPY_SIDE = 400  # pixels


@dataclass(frozen=True, eq=False)
class Sample:
    """An image, RGB if it has one more axis than `truth`. A copy keeps its original's `fold`."""

    dataset: str
    fold: int
    image: np.ndarray
    truth: np.ndarray
    spacing: tuple[float, ...] | None = None
    polarity: str = "bright"

    @property
    def options(self):
        """The keywords of `segment` that describe the image."""
        is_rgb = self.image.ndim > self.truth.ndim
        return {"channel_axis": -1 if is_rgb else None, "spacing": self.spacing}


def read_samples(data):
    """Return every labeled image of nuclei in the directory `data`."""
    samples = []

    def add_sample(dataset, index, image, truth, **details):
        truth = np.asarray(truth).astype(np.int32)
        samples.append(Sample(dataset, index % FOLD_COUNT, np.asarray(image), truth, **details))

    for dataset in SCORED_SETS[:3]:
        polarity = "bright" if dataset == "nuclei_dsb2018" else "dark"
        for index, path in enumerate(sorted(data.glob(f"{dataset}/images/*.png"))):
            truth = Image.open(data / dataset / "labels" / path.name)
            add_sample(dataset, index, Image.open(path), truth, polarity=polarity)
    for index, path in enumerate(sorted(data.glob("bbbc007_cells/images/*.tif"))):
        truth = Image.open(data / "bbbc007_cells" / "nuclei" / f"{path.stem}.png")
        add_sample("bbbc007_cells", index, tifffile.imread(path)[0], truth)
    for index, path in enumerate(sorted(data.glob("nuclei3d_plantseg/*_image.tif"))):
        truth = tifffile.imread(path.with_name(path.name.replace("_image", "_labels")))
        spacing = 0.284, 0.127, 0.127
        add_sample("nuclei3d_plantseg", index, tifffile.imread(path), truth, spacing=spacing)
    directory = data / "nuclei3d_cells3d"
    image, truth = (
        tifffile.imread(directory / f"{n}.tif") for n in ("nuclei", "labels_unverified")
    )
    add_sample("nuclei3d_cells3d", 2, image, truth, spacing=(0.29, 0.26, 0.26))
    return samples


def disturb_sample(sample, others, rng):
    """Return a resized crop of `sample` with random artifacts; `others` may be joined to it."""
    sample = _resize_crop(sample, rng)
    if sample.truth.ndim == 2 and rng.random() < 0.15:
        sample = _stretch_sample(sample, rng)
    if sample.truth.ndim == 2 and sample.polarity == "bright" and rng.random() < 0.3:
        sample = _join_samples(sample, _resize_crop(others[rng.integers(len(others))], rng), rng)
    image, truth = sample.image, sample.truth
    if not 0 < np.count_nonzero(truth) < truth.size:
        return sample
    if image.ndim > truth.ndim:
        return _disturb_stained(sample, rng)

    background, contrast = _measure_levels(sample)
    image = image - background
    if rng.random() < 0.1:  # the probability map of another tool
        image = ndimage.gaussian_filter(np.float32(truth > 0), rng.uniform(0, 1.5))
        return replace(sample, image=image)
    if rng.random() < 0.3:  # unequal staining
        gains = np.float32(rng.uniform(2, 10) ** rng.random(truth.max() + 1).round(rng.integers(2)))
        gains[0] = 1
        image += image.clip(0) * (ndimage.gaussian_filter(gains[truth], 0.7) - 1)
    elif rng.random() < 0.5:
        image += contrast * make_chromocenters(truth, rng)
    if rng.random() < 0.3:  # shading, or attenuation with depth
        image *= rng.uniform(2, 8) ** make_smooth_field(truth.shape, rng)
    if rng.random() < 0.4:  # out-of-focus light
        image += contrast * rng.uniform(1, 6) * make_smooth_field(truth.shape, rng)
    if rng.random() < 0.3:
        image += rng.normal(0, contrast * rng.uniform(0.03, 0.35), image.shape)
    return replace(sample, image=np.float32(image))


def _resize_crop(sample, rng):
    image, truth = np.float32(sample.image), sample.truth
    if truth.ndim == 3 and rng.random() < 0.5:  # a few planes, which cut most nuclei
        start = rng.integers(len(truth) // 3, len(truth) // 2)
        box = np.s_[start : start + int(2 ** rng.uniform(1, 4.7))]
        return replace(sample, image=image[box], truth=truth[box].copy())
    if truth.ndim == 3:
        step = rng.integers(1, 3)
        box = np.s_[rng.integers(8) :: rng.integers(1, 3), : rng.integers(6) : -step, ::step]
        spacing = tuple(np.multiply(sample.spacing, [abs(side.step) for side in box]))
        return replace(sample, image=image[box], truth=truth[box].copy(), spacing=spacing)
    # Sections are often scanned at half the magnification of the labeled ones, or less.
    min_log_zoom = -1.8 if sample.polarity == "dark" else -1
    zoom = max(2 ** rng.uniform(min_log_zoom, 0.8), 3.5 / _measure_radius(truth))
    sides = np.minimum(truth.shape, int(_MAX_COPY_SIDE / zoom))
    starts = rng.integers(truth.shape - sides + 1)
    box = tuple(map(slice, starts, starts + sides, strict=True))
    if rng.random() < 0.5:
        image, truth, box = image.swapaxes(0, 1), truth.T, box[::-1]
    zooms = [zoom, zoom, 1][: image.ndim]
    image = ndimage.gaussian_filter(image[box], max(0.4 / zoom - 0.4, 0), axes=(0, 1))
    image = ndimage.zoom(image, zooms, order=1, mode="nearest", grid_mode=True)
    truth = ndimage.zoom(truth[box], zoom, order=0, mode="nearest", grid_mode=True)
    return replace(sample, image=image, truth=truth)


def _stretch_sample(sample, rng):
    """Return a 2D `sample` whose nuclei are elongated and bent, with their real texture."""
    if not sample.truth.any():
        return sample
    radius = _measure_radius(sample.truth)
    elongation = rng.uniform(2, 6)
    compression = np.clip(radius / 4, 1, np.sqrt(elongation))
    stretch = elongation / compression
    shape = np.minimum(np.multiply(sample.truth.shape, [1 / compression, stretch]), _MAX_COPY_SIDE)
    y, x = np.indices(shape.astype(int))
    wavelength = radius * stretch * rng.uniform(4, 8)
    y = y + rng.uniform(0, 0.15) * wavelength * np.sin(2 * np.pi * x / wavelength)
    points = y * compression, x / stretch
    channels = np.moveaxis(np.atleast_3d(sample.image), -1, 0)
    image = np.dstack(
        [ndimage.map_coordinates(c, points, order=1, mode="mirror") for c in channels]
    )
    truth = label(ndimage.map_coordinates(sample.truth, points, order=0, mode="mirror"))
    return replace(sample, image=image.squeeze(), truth=truth.astype(np.int32))


def _join_samples(first, second, rng):
    if not (first.truth.any() and second.truth.any()):
        return first
    height = min(len(first.truth), len(second.truth))
    images = []
    for sample in (first, second):
        background, contrast = _measure_levels(sample)
        images.append((sample.image[:height] - background) / contrast * rng.uniform(0.7, 1.4))
    second_truth = np.where(second.truth, second.truth + first.truth.max(), 0)
    truth = np.hstack([first.truth[:height], second_truth[:height]])
    return replace(first, image=np.float32(np.hstack(images)), truth=truth)


def _disturb_stained(sample, rng):
    """Return an RGB `sample` with other stain colors, strength and focus; sometimes in gray."""
    densities = -np.log((sample.image + 1) / 256)
    if rng.random() < 0.3:  # patches of tissue that take up the nuclear stain
        is_nuclear = sample.truth > 0
        excess = densities[is_nuclear].mean(axis=0) - densities[~is_nuclear].mean(axis=0)
        amounts = _make_texture(is_nuclear.shape, 3 * _measure_radius(sample.truth), rng)
        densities = densities + amounts.clip(0, 1)[..., None] * excess * rng.uniform(0.3, 0.9)
    mixing = np.eye(3) + rng.normal(0, 0.08, (3, 3))
    image = 256 * np.exp(-(densities @ mixing).clip(0) * 2 ** rng.uniform(-1.5, 0.5))
    if rng.random() < 0.25:
        sigma = _measure_radius(sample.truth) * rng.uniform(0.04, 0.14)
        image = ndimage.gaussian_filter(image, sigma, axes=(0, 1))
    if rng.random() < 0.35:  # lumens
        field = ndimage.gaussian_filter(rng.normal(size=sample.truth.shape), rng.uniform(8, 25))
        is_lumen = field > np.quantile(field, rng.uniform(0.5, 0.85))
        is_lumen &= ~ndimage.binary_dilation(sample.truth, iterations=rng.integers(2, 8))
        opacity = ndimage.gaussian_filter(np.float32(is_lumen), rng.uniform(0.7, 2))[..., None]
        image += opacity * (rng.uniform(235, 252) - image)
    image = np.float32(rng.normal(image, rng.uniform(0.5, 3)))
    return replace(sample, image=image.mean(axis=-1) if rng.random() < 0.3 else image)


def render_section(sample, rng):
    """Return a crop of a 2D fluorescence `sample` as a gray section, in stroma with lumens."""
    sample = _resize_crop(sample, rng)
    truth = sample.truth
    if not 0 < np.count_nonzero(truth) < truth.size:
        return sample
    background, contrast = _measure_levels(sample)
    radius = _measure_radius(truth)
    fiber_sigmas = rng.permutation([0.15, rng.uniform(0.15, 1)]) * radius
    stroma = np.exp(rng.uniform(0.05, 0.3) * _make_texture(truth.shape, fiber_sigmas, rng))
    stroma *= np.exp(0.2 * _make_texture(truth.shape, 3 * radius, rng))
    is_lumen = _make_texture(truth.shape, radius * 2 ** rng.uniform(-1, 2), rng) > rng.uniform(0, 2)
    is_lumen &= ~ndimage.binary_dilation(truth, iterations=rng.integers(1, 6))
    densities = np.tanh((sample.image - background) / contrast) + 2 ** rng.uniform(-2, 1) * (
        ndimage.gaussian_filter(np.where(truth > 0, (1 + stroma) / 2, stroma * ~is_lumen), 1)
    )
    image = 250 * np.exp(-densities * rng.uniform(0.3, 0.9))
    image = np.float32(rng.normal(image, rng.uniform(0.5, 3)))
    return replace(sample, image=image, polarity="dark")


def _make_texture(shape, sigmas, rng):
    """Return blurred noise with a standard deviation of 1."""
    spectrum = ndimage.fourier_gaussian(np.fft.fft2(rng.normal(size=shape)), sigmas)
    spectrum[0, 0] = 0
    texture = np.fft.ifft2(spectrum).real
    return texture / (texture.std() or 1)


def make_chromocenters(truth, rng):
    """Return bright spots within the nuclei of `truth`, in units of the nuclear contrast."""
    sigma = max(_measure_radius(truth) * rng.uniform(0.06, 0.16), 0.8)
    density = rng.uniform(0.01, 0.04) / sigma**2 / (4 * sigma) ** (truth.ndim - 2)
    centers = (rng.random(truth.shape) < density) & ndimage.binary_erosion(truth, iterations=2)
    spots = ndimage.gaussian_filter(np.float32(centers), sigma)
    return spots * (2.5 * sigma) ** truth.ndim * rng.uniform(0.7, 4)


def make_smooth_field(shape, rng):
    """Return a broad Gaussian bump in 0..1, whose center may lie outside the image."""
    grids = np.ogrid[tuple(slice(0, 1, length * 1j) for length in shape)]
    squared_distances = sum((grid - rng.uniform(-0.2, 1.2)) ** 2 for grid in grids)
    return np.float32(np.exp(-squared_distances / (2 * rng.uniform(0.25, 0.7) ** 2)))


def _measure_levels(sample):
    background = np.median(sample.image[sample.truth == 0])
    return background, max(np.median(sample.image[sample.truth > 0]) - background, 1e-3)


def _measure_radius(truth):
    sizes = np.bincount(truth.ravel())[1:]
    return (np.median(sizes[sizes > 0]) / (np.pi if truth.ndim == 2 else 4.19)) ** (1 / truth.ndim)
