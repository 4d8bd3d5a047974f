"""One set of classes for all frames of a time series, although frames bleach and objects appear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.illumination.bleaching import BleachingTracker, IntensityMap
from ..core.illumination.patches import read_patches, sample_positions
from ..core.illumination.shading import Shading
from ..core.image.channels import resolve_channels
from ..core.image.multichannel import MultichannelImage
from ..core.pipeline.model import Model, RecipeOrModel, get_recipe
from ..core.pipeline.preprocessing import preprocess_image, remove_artifacts
from ..core.pipeline.recipe import Recipe
from ..core.runtime.compilation import Array
from ..core.runtime.progress import report_progress
from .chunked.labeling import is_large
from .frames import Frame
from .sampling import sample_frames

_PATCH_COUNT = 1 << 14  # in each frame
_MAX_SAMPLED_FRAMES = 8
_MAX_NOVEL_FRAMES = 4  # of those
_BIN_COUNT = 64
_BIN_WIDTH = 0.25  # of asinh(z-score), so that bins are 28% wide far from the first frame's mean
_MIN_NOVELTY = 4.0  # nats; about four patches in a bin that was empty


@dataclass(frozen=True, eq=False)
class SeriesProfile:
    """What a pass over sampled patches of every frame has found.

    Attributes
    ----------
    intensity_maps : list of tuple of IntensityMap
        For each frame and each selected channel, the map from the first frame's intensities.
    histograms : (frames, channels * bins) int array
        Of the patches, without bleaching.
    examples : (frames, channels * bins, 3) int array
        The frame position of one patch in each bin.
    """

    frames: Sequence[Frame]
    recipe: Recipe
    intensity_maps: list[tuple[IntensityMap, ...]]
    histograms: Array
    examples: Array

    @classmethod
    def from_frames(cls, frames: Sequence[Frame], recipe_or_model: RecipeOrModel) -> Self:
        """Read each of `frames` once; of a large one, only some tiles."""
        recipe = get_recipe(recipe_or_model)
        first = _read_frame(frames[0], recipe)
        is_rgb = recipe_or_model.is_rgb if isinstance(recipe_or_model, Model) else None
        is_rgb = first.is_rgb if is_rgb is None else is_rgb
        positions = sample_positions(first, _PATCH_COUNT)
        indices = first.get_placement().indices
        frame_positions = np.column_stack([indices[axis][positions[:, axis]] for axis in range(3)])
        first_means = _measure_patches(first, positions)[0]
        centers, scales = zip(*map(_measure_spread, first_means), strict=True)
        trackers = [BleachingTracker() for _ in range(1 if is_rgb else first.channel_count)]
        del first

        intensity_maps = []
        histograms = np.zeros((len(frames), len(centers), _BIN_COUNT), np.int32)
        examples = np.zeros((*histograms.shape, 3), np.int32)
        for index, frame in enumerate(frames):
            report_progress(f"Comparing frame {index + 1} of {len(frames)}", index / len(frames))
            means, noise = _measure_patches(_read_frame(frame, recipe), positions)
            maps = (IntensityMap(),) * len(means)
            if recipe.normalize and recipe.correct_illumination:
                maps = _track_channels(trackers, means, noise)
            intensity_maps.append(maps)
            for channel, channel_means in enumerate(means):
                is_usable = np.isfinite(channel_means)
                values = maps[channel].invert().apply(channel_means[is_usable])
                bins = _assign_bins((values - centers[channel]) / scales[channel])
                histograms[index, channel] = np.bincount(bins, minlength=_BIN_COUNT)
                examples[index, channel, bins] = frame_positions[is_usable]

        flat_histograms = histograms.reshape(len(frames), -1)
        flat_examples = examples.reshape(len(frames), -1, 3)
        return cls(frames, recipe, intensity_maps, flat_histograms, flat_examples)

    def read_sample(self) -> MultichannelImage:
        """Return a mosaic of frames that show every class, in the first frame's intensities."""
        frame_indices, anchor = self._select_frames()
        sample = sample_frames([self.frames[index] for index in frame_indices], True, anchor)
        maps = [self.intensity_maps[index] for index in frame_indices]
        if all(channel_map.gain == 1 for frame_maps in maps for channel_map in frame_maps):
            return sample
        selected = sample.select_channels(self.recipe.channels)
        if self.recipe.exclude_artifacts:  # now, while they have the same value in every frame
            selected = remove_artifacts(selected, None)[0]
        values = sample.values.astype(np.result_type(sample.values, np.float32))
        channels = resolve_channels(
            self.recipe.channels or range(len(values)), len(values), sample.channel_names
        )
        for part, frame_maps in zip(np.split(values, len(maps), axis=-1), maps, strict=True):
            for channel, channel_map in dict(zip(channels, frame_maps, strict=True)).items():
                part[channel] = channel_map.invert().apply(part[channel])
        return replace(sample, values=values, mask=selected.mask, inlier_mask=selected.inlier_mask)

    def adapt_model(self, model: Model, is_fitted_on_sample: bool = False) -> list[Model]:
        """Return `model` for each frame: with that frame's bleaching, and one shading for all."""
        normalization = model.fitted.normalization
        if normalization is None or not self.recipe.correct_illumination:
            return [model] * len(self.frames)
        fingerprints = [frame.fingerprint for frame in self.frames]
        source_index = None
        shading = model.fitted.shading
        if model.fingerprint in fingerprints and not is_fitted_on_sample:
            source_index = fingerprints.index(model.fingerprint)
        elif not is_fitted_on_sample:
            sample = self.read_sample()
            settings = self.recipe.get_settings("normalize")
            shading = preprocess_image(sample, model.fitted.for_other_frames(), **settings)[
                1
            ].shading

        models = []
        for fingerprint, maps in zip(fingerprints, self.intensity_maps, strict=True):
            ranges = []
            for channel, (low, high) in enumerate(normalization.ranges):
                from_source = self.intensity_maps[source_index or 0][channel].invert()
                channel_map = maps[channel].compose(from_source)
                ranges.append((channel_map.apply(low), channel_map.apply(high)))
            is_bleached = maps != self.intensity_maps[source_index or 0]
            fitted = replace(
                model.fitted.for_other_frames(),
                normalization=replace(normalization, ranges=tuple(ranges), fences=()),
                shading=replace(shading or Shading(), is_bleached=is_bleached),
            )
            models.append(model.replace(fitted=fitted, fingerprint=fingerprint))
        if source_index is not None:
            models[source_index] = model
        return models

    def _select_frames(self) -> tuple[list[int], Array | None]:
        """Return evenly spaced frames and those with intensities that they lack.

        Also return the frame position of the most novel intensity, if there is one.
        """
        frame_count = len(self.frames)
        selected = {0}
        anchor = None
        for _ in range(_MAX_NOVEL_FRAMES):
            seen = self.histograms[sorted(selected)].max(axis=0)
            # The Poisson surprise of a count that is far above any so far.
            novelties = self.histograms * np.log((self.histograms + 1) / (2 * seen + 1))
            index, bin_index = np.unravel_index(novelties.argmax(), novelties.shape)
            if novelties[index, bin_index] < _MIN_NOVELTY:
                break
            selected.add(int(index))
            anchor = self.examples[index, bin_index] if anchor is None else anchor
        if frame_count <= _MAX_SAMPLED_FRAMES:
            return list(range(frame_count)), anchor
        spaced = np.linspace(0, frame_count - 1, _MAX_SAMPLED_FRAMES + 1 - len(selected))
        return sorted(selected.union(spaced.round().astype(int).tolist())), anchor


def _read_frame(frame: Frame, recipe: Recipe) -> MultichannelImage:
    image = sample_frames([frame], True) if is_large(frame) else frame.read_image()
    return image.select_channels(recipe.channels)


def _measure_patches(image: MultichannelImage, positions: Array) -> tuple[Array, Array]:
    """Return the (C, n) patch means, NaN where a patch is unusable, and their (C,) noise."""
    with np.errstate(invalid="ignore"):  # from infinite pixels
        patches = read_patches(image, positions)
        variances = patches.var(axis=1)
        # Padding, overlays and saturated pixels are constant, and do not bleach.
        is_usable = ((patches != patches[:, :1]).any(axis=1)) & np.isfinite(variances)
        means = patches.mean(axis=1)
    if image.mask is not None:
        is_usable &= image.mask[tuple(positions.T)]
    noise = [
        np.sqrt(np.median(row[is_kept]) / patches.shape[1]) if is_kept.any() else 0.0
        for row, is_kept in zip(variances, is_usable, strict=True)
    ]
    return np.where(is_usable, means, np.nan), np.array(noise)


def _measure_spread(means: Array) -> tuple[float, float]:
    usable = means[np.isfinite(means)]
    return (float(usable.mean()), float(usable.std()) or 1.0) if len(usable) else (0.0, 1.0)


def _track_channels(
    trackers: list[BleachingTracker], means: Array, noise: Array
) -> tuple[IntensityMap, ...]:
    """Return a map for each channel. With a single tracker, all channels share one."""
    if len(trackers) == 1:
        return (trackers[0].add_frame(means.mean(axis=0), float(noise.mean())),) * len(means)
    return tuple(map(BleachingTracker.add_frame, trackers, means, noise, strict=True))


def _assign_bins(z_scores: Array) -> Array:
    return (np.arcsinh(z_scores) / _BIN_WIDTH + _BIN_COUNT / 2).clip(0, _BIN_COUNT - 1).astype(int)
