"""Classes from strokes, against a random forest on the features of each pixel.

Each class gets 4 random strokes of 30 pixels. The score is the mean IoU of the classes, on the
painted image and on other images of the set. The part `stroke` times a stroke on 2048² pixels.
"""

from functools import partial

import numpy as np
from common import compare_speed, print_header, print_row, print_speed_header, run_parts
from datasets import load_picture
from skimage.draw import line
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import napari_basins as nb
from napari_basins.core.pipeline.teaching import TeachingSession

DATA_SETS = ("uhcs_steel", "glas_colon")
STROKES_PER_CLASS = 4
STROKE_LENGTH = 30
MAX_STROKE_ATTEMPTS = 50
PAINTINGS_PER_IMAGE = 3
OTHER_IMAGE_OFFSETS = {"basic": (2, 4, 6), "dinov2": (2,)}  # from the painted image's index
FIRST_SEED = 5000  # the constants were chosen on strokes with other seeds
SCORE_GRID = np.s_[::4, ::4]  # the pixels that are scored, which spares the peer's time
PEER_TREE_COUNT = 50
MOSAIC_SIDE = 2048


def load_images(directory):
    """Yield each image with its classes, numbered from 1. Glands are one class."""
    for path in sorted(directory.glob("images/*.png")):
        truth = load_picture(directory / "labels" / path.name)
        yield load_picture(path), truth if truth.min() else 1 + (truth > 0)


def draw_strokes(truth, seed):
    """Draw straight strokes inside each class. Where none fits, the best attempt is clipped."""
    rng = np.random.default_rng(seed)
    strokes = np.zeros(truth.shape, np.uint8)
    for label in np.unique(truth):
        is_inside = np.pad(truth == label, STROKE_LENGTH)
        points = np.argwhere(is_inside)
        for _ in range(STROKES_PER_CLASS):
            attempts = []
            for start in rng.choice(points, MAX_STROKE_ATTEMPTS):
                angle = rng.uniform(0, 2 * np.pi)
                step = np.rint((STROKE_LENGTH - 1) * np.array([np.sin(angle), np.cos(angle)]))
                attempts.append(np.array(line(*start, *(start + step.astype(int)))))
            best = max(attempts, key=lambda pixels: is_inside[*pixels].mean())
            strokes[*(best[:, is_inside[*best]] - STROKE_LENGTH)] = label
    return strokes


def compute_mean_iou(labels, truth):
    masks = [(labels == label, truth == label) for label in np.unique(truth)]
    return np.mean([(found & true).sum() / (found | true).sum() for found, true in masks])


def get_channel_axis(image):
    return -1 if image.ndim == 3 else None


def compute_peer_features(image):
    return multiscale_basic_features(
        image, sigma_min=1, sigma_max=16, channel_axis=get_channel_axis(image)
    )


def fit_peer(features, strokes, job_count=1):
    forest = RandomForestClassifier(PEER_TREE_COUNT, random_state=0, n_jobs=job_count)
    return forest.fit(features[strokes > 0], strokes[strokes > 0])


def predict_peer(forest, features):
    return forest.predict(features.reshape(-1, features.shape[-1])).reshape(features.shape[:2])


def score_paintings(index, images, truths, features, feature_set):
    """Return the mean IoU of the peer and of basins, on the painted image and on the others."""
    segment = partial(nb.segment, channel_axis=get_channel_axis(images[index]))
    session = TeachingSession(segment(images[index], nb.Recipe(features=feature_set)))
    seeds = FIRST_SEED + PAINTINGS_PER_IMAGE * index + np.arange(PAINTINGS_PER_IMAGE)
    paintings = [draw_strokes(truths[index], seed) for seed in seeds]
    forests = [fit_peer(features[index], strokes) for strokes in paintings]
    models = [session.fit_strokes(strokes).result.model for strokes in paintings]

    def score_image(target, result):
        truth = truths[target][SCORE_GRID]
        for forest, model in zip(forests, models, strict=True):
            peer_labels = predict_peer(forest, features[target][SCORE_GRID])
            labels = model.classifier.predict(result.oversegmentation)[result.basins[SCORE_GRID]]
            yield compute_mean_iou(peer_labels, truth), compute_mean_iou(labels, truth)

    other_scores = []
    for offset in OTHER_IMAGE_OFFSETS[feature_set]:
        other = (index + offset) % len(images)
        # The models of one image differ only in their classifiers, so they share the basins.
        other_scores += score_image(other, segment(images[other], models[0]))
    return np.mean(list(score_image(index, session.result)), 0), np.mean(other_scores, 0)


def report_quality(feature_set, data_directory):
    print_header("Images", "Scored on", "Peer", "napari-basins", "Less error")
    for name in DATA_SETS:
        images, truths = zip(*load_images(data_directory / name), strict=True)
        features = [compute_peer_features(image) for image in images]
        scores = [
            score_paintings(index, images, truths, features, feature_set)
            for index in range(len(images))
        ]
        targets = "the painted image", "other images"
        for target, (peer, own) in zip(targets, np.mean(scores, axis=0), strict=True):
            print_row(name, target, peer, own, f"{1 - (1 - own) / (1 - peer):.0%}")


def build_mosaic(arrays):
    tile_counts = -(-MOSAIC_SIDE // np.array(arrays[0].shape))
    rows = np.arange(tile_counts.prod()).reshape(tile_counts) % len(arrays)
    mosaic = np.block([[arrays[index] for index in indices] for indices in rows])
    return mosaic[:MOSAIC_SIDE, :MOSAIC_SIDE].copy()


def report_stroke_time(data_directory):
    """Time the fit and the labels of all pixels. Both sides have their features cached."""
    images, truths = zip(*load_images(data_directory / DATA_SETS[0]), strict=True)
    image = build_mosaic(images)
    strokes = draw_strokes(build_mosaic(truths), FIRST_SEED)
    features = compute_peer_features(image)
    session = TeachingSession(nb.segment(image, "classes"))
    session.compute_features()
    print_speed_header()
    compare_speed(
        f"Stroke to preview, {MOSAIC_SIDE}²",
        lambda: session.fit_strokes(strokes).result.labels(),
        {"Pixel random forest": lambda: predict_peer(fit_peer(features, strokes, -1), features)},
    )


if __name__ == "__main__":
    parts = {name: partial(report_quality, name) for name in ("basic", "dinov2")}
    run_parts(__doc__, parts | {"stroke": report_stroke_time})
