"""Fit the network of the walls presets, and cross-validate it. About seven CPU-minutes."""

import json
import warnings
from collections import defaultdict
from functools import cache, partial
from importlib.resources import files
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from common import print_header, print_row, run_parts
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from wall_samples import build_samples

import napari_basins as nb
from napari_basins.core.grouping.merge import wall_cost
from napari_basins.core.grouping.merge.boundary_examples import (
    BoundaryExamples,
    LabeledGraph,
    collect_examples,
)
from napari_basins.core.grouping.merge.boundary_features import map_boundary_features
from napari_basins.core.grouping.merge.local_contrast import estimate_local_contrast
from napari_basins.core.grouping.merge.threshold_merging import MergeHistory
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.pipeline.stages import Pipeline

LEARNING_RATES = (0.01, 0.01, 0.01, 0.005, 0.005, 0.002, 0.001, 0.0003)  # one for each run
ROWS_PER_RUN = 2_000_000  # of gradient descent, at least
HIDDEN_UNIT_COUNT = 48
WEIGHT_DECAY = 0.05
EXAMPLES_PER_SAMPLE = 300  # in each run
# An original is sampled so many times more often than a copy, so that the data sets weigh alike.
ORIGINAL_WEIGHTS = {"em_isbi2012": 4, "em3d_gala": 8, "cellwall_plantseg": 5}
# The last two features are the logarithms of the wall's depth. They carry over between data sets
# best, so they are scaled up, which lowers their weight decay.
DEPTH_FEATURE_GAIN = 3
# The rule that steers the first run: the sharpened depth, less a term for enclosed regions.
INITIAL_WEIGHTS = {-1: 4, -6: 1}


class FittingSample(NamedTuple):
    dataset: str
    name: str
    is_original: bool
    ndim: int
    labeled_graph: LabeledGraph


@cache
def prepare_samples(data):
    """Return the fragment graph of every sample, with its overlaps with the ground truth."""
    prepared = []
    for sample in build_samples(data):
        maps = {"relief": sample.image} if sample.is_map else None
        image = MultichannelImage.from_array(
            sample.image, spacing=sample.spacing, mask=sample.mask, maps=maps
        )
        oversegmentation, _ = Pipeline(image).oversegment(nb.Recipe.preset("bright-walls"))
        contrast = estimate_local_contrast(oversegmentation)
        history = MergeHistory(len(contrast.levels))
        graph = wall_cost.build_fragment_graph(oversegmentation, contrast, history)
        labeled = LabeledGraph.from_labels(
            graph, history.lut, oversegmentation.basins, sample.truth
        )
        prepared.append(
            FittingSample(
                sample.dataset, sample.name, sample.is_original, sample.image.ndim, labeled
            )
        )
    return prepared


def get_source(sample):
    """Return the data set of the specimen; boundary maps show the same one as their images."""
    return sample.dataset.partition(",")[0]


class NetworkTrainer:
    """A perceptron whose training continues as examples are added."""

    def __init__(self, examples):
        self.means = examples.features.mean(axis=0)
        self.scales = examples.features.std(axis=0)
        self.scales[self.scales == 0] = 1
        self.scales[-2:] /= DEPTH_FEATURE_GAIN
        self.perceptron = MLPClassifier(
            (HIDDEN_UNIT_COUNT,),
            alpha=WEIGHT_DECAY,
            batch_size=1024,
            warm_start=True,
            random_state=0,
        )

    def train_network(self, examples, learning_rate):
        """Return the `WallNetwork` after more epochs, with the standardization folded into it."""
        perceptron = self.perceptron
        features = (examples.features - self.means) / self.scales
        epoch_count = -(-ROWS_PER_RUN // len(features))
        perceptron.set_params(learning_rate_init=learning_rate, max_iter=epoch_count)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            perceptron.fit(features, examples.is_boundary, examples.weights.astype(np.float32))
        hidden_weights = perceptron.coefs_[0] / self.scales[:, np.newaxis]
        return wall_cost.WallNetwork(
            hidden_weights,
            perceptron.intercepts_[0] - self.means @ hidden_weights,
            perceptron.coefs_[1][:, 0].copy(),
            perceptron.intercepts_[1].copy(),
        )


def predict_initial_log_odds(features):
    return sum(weight * features[:, column] for column, weight in INITIAL_WEIGHTS.items())


def fit_network(samples):
    """Alternate between gathering examples with the current network and fitting the next one."""
    rng = np.random.default_rng(0)
    predict_log_odds = predict_initial_log_odds
    parts = []
    trainer = None
    for learning_rate in LEARNING_RATES:
        for sample in samples:
            weight = ORIGINAL_WEIGHTS.get(get_source(sample), 1)
            # A small copy has few distinct edges, which must not be drawn over and over.
            edge_count = len(sample.labeled_graph.graph.pairs)
            if not sample.is_original:
                weight = min(1, (edge_count + 1) / EXAMPLES_PER_SAMPLE)
            parts += collect_examples(
                sample.labeled_graph,
                partial(map_boundary_features, ndim=sample.ndim, transform=np.asarray),
                predict_log_odds,
                round(weight * EXAMPLES_PER_SAMPLE),
                rng,
            )
        examples = BoundaryExamples.concatenate(parts)
        trainer = trainer or NetworkTrainer(examples)
        network = trainer.train_network(examples, learning_rate)
        predict_log_odds = network.predict_log_odds
    return network


def compute_vi(sample, lut):
    """Return the variation of information, in bits, of the fragments merged by `lut`."""
    _, regions, objects, overlap_sizes = sample.labeled_graph
    table = sparse.csr_array((overlap_sizes, (lut[regions], objects)))
    joint, rows, columns = (
        stats.entropy(counts, base=2) for counts in (table.data, table.sum(1), table.sum(0))
    )
    return 2 * joint - rows - columns


def score_network(network, sample):
    """Return the variation of information at the suggested count."""
    graph = sample.labeled_graph.graph
    history = MergeHistory(len(graph.node_sums))
    history.merge_regions(
        graph,
        partial(map_boundary_features, ndim=sample.ndim, transform=network.predict_log_odds),
        takewhile(lambda value: value <= 0, wall_cost.generate_log_odds_thresholds()),
    )
    return compute_vi(sample, history.lut)


def print_scores(title, scored_samples):
    """Print the mean of (sample, score) pairs for each data set's originals and copies."""
    scores = defaultdict(list)
    for sample, score in scored_samples:
        scores[sample.dataset + ("" if sample.is_original else " (disturbed)")].append(score)
    print_header("Data", title)
    for name, values in scores.items():
        print_row(name, float(np.mean(values)))


def cross_validate(samples, is_held_out_functions):
    """Yield (sample, score) for the held-out samples of each fold."""
    for is_held_out in is_held_out_functions:
        network = fit_network([sample for sample in samples if not is_held_out(sample)])
        yield from ((s, score_network(network, s)) for s in samples if is_held_out(s))


def report_fragment_error(data):
    """Print the best score that any merging of the first stage's fragments could reach."""

    def score_fragments(sample):
        return compute_vi(sample, sample.labeled_graph.find_main_objects()[0])

    print_scores("VI of the fragments", ((s, score_fragments(s)) for s in prepare_samples(data)))


def validate_on_images(data):
    """Hold out one half of each data set's images, with their copies, and then the other."""
    samples = prepare_samples(data)
    names = defaultdict(dict)
    for sample in samples:
        names[get_source(sample)].setdefault(sample.name, len(names[get_source(sample)]))

    def get_half(sample):  # consecutive slices resemble each other, so they stay together
        indices = names[get_source(sample)]
        return 2 * indices[sample.name] // len(indices)

    folds = [lambda sample, half=half: get_half(sample) == half for half in (0, 1)]
    print_scores("VI, images held out", cross_validate(samples, folds))


def validate_on_datasets(data):
    """Hold out each public data set in turn."""
    folds = [lambda sample, name=name: get_source(sample) == name for name in ORIGINAL_WEIGHTS]
    print_scores("VI, data set held out", cross_validate(prepare_samples(data), folds))


def write_network(data):
    """Fit to all samples, and replace the network in the package."""
    samples = prepare_samples(data)
    network = fit_network(samples)
    print_scores("VI, fitted on all", ((s, score_network(network, s)) for s in samples))
    lines = [
        f' "{name}": {json.dumps(np.round(np.float64(values), 5).tolist())}'.replace(
            "], ", "],\n  "
        )
        for name, values in vars(network).items()
    ]
    path = files(wall_cost.__package__) / wall_cost.NETWORK_FILE_NAME
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        parts = {
            "fragments": report_fragment_error,
            "images": validate_on_images,
            "datasets": validate_on_datasets,
            "network": write_network,
        }
        run_parts(__doc__, parts)
