"""Training of the perceptrons of nucleus detection. It needs the extra `deep`."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from unittest import mock

import numba
import numpy as np
import torch
from nuclei_samples import Sample
from scipy import ndimage
from torch.nn.functional import binary_cross_entropy_with_logits

import napari_basins as nb
from napari_basins.core.grouping.nuclei import perceptron, scoring, survey
from napari_basins.core.grouping.nuclei.candidates import (
    MIN_SEED_LOG_ODDS,
    Candidates,
    Pyramid,
    compute_seed_features,
    find_significant_seeds,
    get_rays,
    outline_seeds,
)
from napari_basins.core.grouping.nuclei.components import list_floods
from napari_basins.core.grouping.nuclei.detection import fit_geometry
from napari_basins.core.grouping.nuclei.rasterization import (
    compute_boxes,
    compute_gauge,
    pack_shapes,
)
from napari_basins.core.grouping.nuclei.signal import compute_signal, list_signal_sources
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.pipeline.stages import Pipeline

# Of each layer.
WIDTHS = {"seed": (40, 1), "local": (96, 32, 4), "context": (64, 32, 4), "component": (32, 16, 1)}
STEP_COUNTS = {"seed": 4000, "local": 7000, "context": 3000, "component": 2000}
DATASET_WEIGHTS = {"nuclei_dsb2018": 1.5, "simulated": 1.1, "empty": 2.0}  # the others have 1
REGRET_SCALE = 0.05  # IoU: a seed whose outline is this much worse than the best has 1/e its value
BATCH_SIZE = 512
LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.35  # with less, the few stained images are memorized
# A nucleus is irregular if it is this many times as large as its inscribed ball. An outline is a
# fragment of it if it lies mostly within it, spans most of its width, and yet fits it poorly.
MIN_IRREGULAR_SIZE = {2: 2.8, 3: 4.5}  # by the number of axes
MIN_FRAGMENT_INCLUSION = 0.7
MIN_FRAGMENT_RADIUS = 0.65  # of the inscribed ball's
MAX_FRAGMENT_IOU = 0.72
FRAGMENT_SEED_VALUE = 0.3  # a nucleus has several fragments, and needs only one
MIN_COMPONENT_IOU = 0.7
LAX_SEARCH_FRACTION = 0.35  # of the images: a real survey also takes faint debris for nuclei
WIDE_SEARCH_FRACTION = 0.25  # of the images: a real survey also takes colonies for nuclei
NOMINAL_MARGIN = 0.4  # pixels by which an outline is grown before it is compared with the truth


@dataclass(frozen=True, eq=False)
class Example:
    """The candidates of one image, with their (n, 5) `targets`.

    Those are the IoU, the coverage, the log growth, the regret and whether it is a fragment. The
    regret is how much better the best candidate of the same nucleus is. Candidates of a survey have
    neither `seed_features` nor a `signal` and its `truth`, and train only the stage "local".
    """

    sample: Sample
    candidates: Candidates
    targets: np.ndarray
    seed_features: np.ndarray | None = None
    signal: MultichannelImage | None = None
    truth: np.ndarray | None = None

    @property
    def weight(self):
        """F1 is averaged over images, so a nucleus of a sparse image counts for more."""
        nucleus_count = np.count_nonzero((self.targets[:, 0] > 0.5) & (self.targets[:, 3] == 0))
        return DATASET_WEIGHTS.get(self.sample.dataset, 1) / np.sqrt(nucleus_count + 20)

    def screen_seeds(self):
        """Return the candidates whose seeds pass the stage "seed"."""
        if self.seed_features is None:
            return self
        is_kept = perceptron.run_perceptron("seed", self.seed_features)[:, 0] > MIN_SEED_LOG_ODDS
        return replace(
            self,
            candidates=self.candidates.select(is_kept),
            targets=self.targets[is_kept],
            seed_features=self.seed_features[is_kept],
        )


def collect_examples(sample, rng):
    """Return the candidates of the survey of each polarity, and of the search that follows."""
    image = MultichannelImage.from_array(sample.image, rgb=None, **sample.options)
    image = Pipeline(image).oversegment(nb.Recipe.preset("nuclei"))[0].image
    view = fit_geometry(image).build_view(image)
    truth = sample.truth.reshape(image.grid_shape)
    if view.grid_shape != image.grid_shape:
        truth = truth[len(truth) // 2, np.newaxis]
    min_fragment_radii = compute_min_fragment_radii(truth, view)
    examples = []
    for polarity in ("bright", "dark"):
        signal = compute_signal(view, next(iter(list_signal_sources(view, None, polarity))))
        candidates, search = survey.find_strongest_candidates(signal, None)
        is_nuclear = polarity == sample.polarity
        targets = compare_with_truth(candidates, signal, truth * is_nuclear, min_fragment_radii)
        examples.append(Example(sample, candidates, targets))
        if is_nuclear:
            is_found = (targets[:, 0] > 0.5) & (targets[:, 3] == 0) | (targets[:, 4] > 0)
            arrays = candidates.radii, candidates.responses, np.full(len(targets), 0.9)
            search = survey.narrow_search(search, survey.Findings(*(a[is_found] for a in arrays)))
            if rng.random() < LAX_SEARCH_FRACTION:
                search = replace(search, min_response=search.min_response / rng.uniform(2, 10))
            if rng.random() < WIDE_SEARCH_FRACTION:
                search = replace(search, max_radius=search.max_radius * 2 ** rng.uniform(1.5, 5))
            pyramid = Pyramid(signal, search.max_radius)
            seeds = find_significant_seeds(pyramid, search, None)
            candidates = outline_seeds(pyramid, search, seeds)
            targets = compare_with_truth(candidates, signal, truth, min_fragment_radii)
            features = compute_seed_features(pyramid, search, seeds)
            examples.append(Example(sample, candidates, targets, features, signal, truth))
    return examples


def compute_min_fragment_radii(truth, view):
    """Return the least radius of a fragment of each label; infinity unless that is irregular."""
    ndim = get_rays(view).ndim
    radii = np.zeros(max(truth.max(), 1) + 1)
    for label, box in enumerate(ndimage.find_objects(truth), 1):
        if box:
            mask = np.pad((truth[box] == label).reshape(truth[box].shape[-ndim:]), 1)
            radii[label] = ndimage.distance_transform_edt(mask, view.spacing[-ndim:]).max()
    sizes = np.bincount(truth.ravel(), minlength=2) * view.spacing[-ndim:].prod()
    is_irregular = sizes > MIN_IRREGULAR_SIZE[ndim] * np.pi * (ndim + 1) / 3 * radii**ndim
    return np.where(is_irregular & (radii > 2), MIN_FRAGMENT_RADIUS * radii, np.inf)


def compare_with_truth(candidates, signal, truth, min_fragment_radii):
    """Return the (n, 5) targets of an `Example`."""
    rays = get_rays(signal)
    growths = 1 + NOMINAL_MARGIN / candidates.radii
    outlines = candidates.outlines
    outlines = outlines._replace(extents=outlines.extents * growths[:, np.newaxis])
    truth = np.ascontiguousarray(truth).reshape(signal.grid_shape)
    boxes = compute_boxes(outlines, rays, signal.spacing, truth.shape)
    strides = 1 + (candidates.radii / 12).astype(int)
    sizes = np.bincount(truth.ravel(), minlength=2)
    targets = _count_overlaps(
        pack_shapes(outlines, rays), boxes, strides, signal.spacing, truth, sizes
    )
    targets[:, 2] = np.log(growths * targets[:, 2] ** (1 / rays.ndim))
    nuclei = targets[:, 3].astype(int)
    targets[:, 4] = (
        (targets[:, 4] > MIN_FRAGMENT_INCLUSION)
        & (targets[:, 0] < MAX_FRAGMENT_IOU)
        & (candidates.radii > min_fragment_radii[nuclei])
    )
    best_ious = np.zeros(len(sizes))
    np.maximum.at(best_ious, nuclei, targets[:, 0])
    targets[:, 3] = best_ious[nuclei] - targets[:, 0]
    # Ties go to the first candidate, so that each nucleus has one without regret.
    targets[:, 3] += 1e-6
    order = np.argsort(targets[:, 3], kind="stable")
    targets[order[np.unique(nuclei[order], return_index=True)[1]], 3] = 0
    return targets


@numba.njit(cache=True)
def _count_overlaps(shapes, boxes, strides, spacing, truth, sizes):
    results = np.zeros((len(boxes), 5))
    for index, box in enumerate(boxes):
        counts = np.zeros(len(sizes))
        stride = strides[index]
        for z in range(box[0, 0], box[1, 0]):
            for y in range(box[0, 1], box[1, 1], stride):
                for x in range(box[0, 2], box[1, 2], stride):
                    point = z * spacing[0], y * spacing[1], x * spacing[2]
                    counts[truth[z, y, x]] += stride**2 * (compute_gauge(shapes, index, point) < 1)
        size = max(counts.sum(), 1)
        best = 1 + counts[1:].argmax()
        results[index, 0] = counts[best] / max(size + sizes[best] - counts[best], 1)
        results[index, 1] = counts[1:].sum() / size
        results[index, 2] = max(sizes[best], 1) / size
        results[index, 3] = best
        results[index, 4] = counts[best] / size
    return results


@contextmanager
def use_weights(weights):
    """Let the package score with `weights` instead of those that it ships."""
    with mock.patch.object(perceptron, "load_weights", return_value=weights):
        yield


def fit_weights(examples):
    """Return the matrices of all stages, as `perceptron.load_weights` does."""
    searches = [example for example in examples if example.seed_features is not None]
    rows = [(example.seed_features, example.targets, example.weight) for example in searches]
    weights = _fit_perceptron("seed", rows, _compute_seed_loss)
    with use_weights(weights):
        examples = [example.screen_seeds() for example in examples]
    rows = [(example.candidates.features, example.targets, example.weight) for example in examples]
    weights |= _fit_perceptron("local", rows, _compute_outline_loss)
    with use_weights(weights):
        searches = [example for example in examples if example.seed_features is not None]
        rows = list(filter(None, map(_describe_context, searches)))
    context_rows, component_rows = zip(*rows, strict=True)
    weights |= _fit_perceptron("context", context_rows, _compute_outline_loss)
    weights |= _fit_perceptron("component", filter(None, component_rows), _compute_component_loss)
    return weights


def _describe_context(example):
    """Return an image's rows for the stages "context" and "component"."""
    pyramid = Pyramid(example.signal, example.candidates.radii.max(initial=0))
    # The responses are not read again, so they can carry each candidate's row.
    candidates = example.candidates._replace(responses=np.arange(len(example.targets)))
    detections, is_kept = scoring.score_locally(candidates, pyramid.rays, None)
    population = scoring.fit_population(detections, is_kept, None)
    if population is None:
        return None
    features = scoring.describe_context(detections, is_kept, population)
    context_row = features, example.targets[detections.candidates.responses], example.weight
    floods = list_floods(pyramid, detections, is_kept, population)
    if not floods:
        return context_row, None
    sizes = np.bincount(example.truth.ravel())
    ious = []
    for flood, _ in floods:
        box, mask, _ = flood.build_component(example.truth.shape, 1)
        overlaps = np.bincount(example.truth[box][mask], minlength=len(sizes))
        ious.append(np.max((overlaps / (sizes + mask.sum() - overlaps).clip(1))[1:], initial=0))
    features = np.array([features for _, features in floods])
    return context_row, (features, np.array(ious), example.weight)


def _compute_seed_loss(outputs, targets):
    ious, _, _, regrets, is_fragment = targets.T
    values = (ious > 0.5) * torch.exp(-regrets / REGRET_SCALE)
    values = torch.maximum(values, FRAGMENT_SEED_VALUE * is_fragment)
    return binary_cross_entropy_with_logits(outputs[:, 0], values)


def _compute_outline_loss(outputs, targets):
    ious, coverages, log_growths, _, is_fragment = targets.T
    # A soft step at IoU 0.5 also ranks the better of two matching outlines first.
    matches = torch.sigmoid((ious - 0.53) / 0.06)
    losses = binary_cross_entropy_with_logits(
        outputs[:, :3], torch.stack([matches, coverages, is_fragment], dim=1), reduction="none"
    ).mean(dim=0)
    growth_errors = (outputs[:, 3] - scoring.GROWTH_SCALE * log_growths).abs() * (ious > 0.45)
    return losses @ torch.tensor([1, 0.3, 0.7]) + 0.15 * growth_errors.mean()


def _compute_component_loss(outputs, ious):
    return binary_cross_entropy_with_logits(outputs[:, 0], (ious > MIN_COMPONENT_IOU).float())


def _fit_perceptron(stage, rows, compute_loss):
    """Fit to (features, targets, weight) `rows`, one for each image, by AdamW."""
    feature_arrays, target_arrays, image_weights = zip(*rows, strict=True)
    features = torch.from_numpy(np.concatenate(feature_arrays))
    targets = torch.from_numpy(np.concatenate(target_arrays)).float()
    row_weights = np.repeat(image_weights, list(map(len, feature_arrays)))
    means, scales = features.mean(dim=0), features.std(dim=0) + 1e-2
    features = (features - means) / scales

    torch.manual_seed(0)
    layers = [torch.nn.Linear(*pair) for pair in pairwise([features.shape[1], *WIDTHS[stage]])]
    modules = [module for layer in layers for module in (layer, torch.nn.ReLU())]
    network = torch.nn.Sequential(*modules[:-1])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEP_COUNTS[stage])
    batches = np.random.default_rng(0).choice(
        len(features), (STEP_COUNTS[stage], BATCH_SIZE), p=row_weights / row_weights.sum()
    )
    for batch in torch.from_numpy(batches):
        optimizer.zero_grad()
        compute_loss(network(features.index_select(0, batch)), targets[batch]).backward()
        optimizer.step()
        schedule.step()

    matrices = [torch.vstack([layer.weight.T, layer.bias]).detach() for layer in layers]
    matrices[0][:-1] /= scales[:, None]
    matrices[0][-1] -= means @ matrices[0][:-1]
    return {f"{stage}_{index}": matrix.numpy() for index, matrix in enumerate(matrices)}
