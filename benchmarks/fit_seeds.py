"""Fit the weights with which seeds grow, and cross-validate them.

A simulated user clicks with the current weights. Each stage then maximizes the soft Dice of those
click sequences, less a penalty on each click that lowers it. The user then clicks again with the
new weights, and all sequences are fitted together (DAgger, Ross et al., 2011). The cases are real
tumors, tumors implanted in the same scans' muscle, organs, regions of photographs and drawn
vessels. The two folds share no patient, organ or photograph.
"""

from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from common import print_header, print_row, run_parts
from datasets import load_photographs
from scipy import ndimage, optimize, special
from seeds import (
    ORGAN_COUNT,
    SETTLED_CLICK_COUNT,
    Case,
    compute_largest_drop,
    load_organs,
    load_tumors,
    simulate_clicks,
)

import napari_basins as nb
from napari_basins.core.annotation.growth import objects
from napari_basins.core.annotation.growth.cues import Candidates, iterate_candidates

STAGE_COUNT = 3
IMPLANTS_PER_SCAN = 3
PHOTOGRAPH_COUNT = 10
VESSEL_COUNT = 6
CLICK_STRIDE = 2
ROUND_COUNT = 2
DROP_PENALTY = 5.0  # on the square of the Dice that a click loses
UNSEEN_SEED = 1000  # implants from here on chose no constant and no weight
MAX_CLICK_WEIGHT = 2  # a state weighs as much as its number of clicks, up to this
KIND_WEIGHTS = {"tumor": 2.0, "implant": 1.0, "organ": 1.0, "photograph": 0.6, "vessel": 1.0}
SAMPLE_SIZE = 500  # candidates of each state
OUTSIDE_SAMPLING_RATE = 0.1
RIDGE = 0.0005  # on the weights of standardized cues


class Trial(NamedTuple):
    kind: str
    fold: int
    case: Case
    result: nb.Result


class State(NamedTuple):
    """The candidates after some clicks. `shares` are their sizes relative to the true object."""

    fold: int
    click_count: int
    weight: float
    candidates: Candidates
    seed_cues: dict
    true_fractions: np.ndarray
    shares: np.ndarray


def implant_tumor(case, seed):
    """Displace a scan's muscle by a lobulated mass of little contrast. Lengths are in mm."""
    rng = np.random.default_rng(seed)
    image = case.image
    spacing = np.array(case.spacing)

    def draw_noise(sigma):
        noise = rng.standard_normal(image.shape, np.float32)
        noise = ndimage.gaussian_filter(noise, sigma / spacing, truncate=2.5)
        return noise / noise.std()

    smoothed = ndimage.gaussian_filter(image, 2 / spacing)
    is_ct = image.min() < -500
    muscle_value = 45 if is_ct else np.median(smoothed[case.truth])  # sarcoma is isointense in T1
    contrast_unit = 20 if is_ct else 0.15 * muscle_value
    is_muscle = (abs(smoothed - muscle_value) < 1.5 * contrast_unit) & ~case.truth
    density = ndimage.gaussian_filter(is_muscle.astype(np.float32), 8 / spacing, mode="constant")
    center = rng.choice(np.argwhere(density >= np.quantile(density[is_muscle], 0.85)))
    semi_axes = rng.uniform(16, 32) * rng.lognormal(0, 0.15, 3) * [rng.uniform(1, 1.6), 1, 1]

    offsets = np.moveaxis(np.indices(image.shape), 0, -1) - center
    radii = np.linalg.norm(offsets * spacing / semi_axes, axis=-1) * np.exp(0.09 * draw_noise(9))
    shrinkage = np.cbrt(1 - 0.5 / np.maximum(radii**3, 0.5))
    coordinates = np.moveaxis(center + offsets * shrinkage[..., np.newaxis], -1, 0)
    displaced = ndimage.map_coordinates(image, coordinates, order=0, mode="nearest")
    necrosis = rng.uniform() * (radii < rng.uniform(0, 0.7))
    contrasts = rng.uniform(-1, 1) + rng.uniform(0.1, 0.5) * draw_noise(5) - necrosis
    noise = 1.48 * np.median(abs(image - smoothed)[is_muscle]) * draw_noise(0.6)
    mass = np.median(smoothed[is_muscle]) + contrast_unit * contrasts + noise
    blended = displaced + special.expit(30 * (1 - radii)) * (mass - displaced)
    truth = radii < 1 + 0.04 * draw_noise(7)  # a reader's outline is inexact too
    return Case(f"{case.name} {seed}", blended.astype(np.float32), case.spacing, truth)


def draw_vessel(seed):
    """Draw a thin, winding, clear structure, which a prior for compact shapes must not cut."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((128, 256))
    centerline = 64 + rng.uniform(10, 40) * np.sin(x / rng.uniform(20, 40) + seed)
    truth = abs(y - centerline) < rng.uniform(3, 9)
    return Case(f"vessel {seed}", rng.normal(truth, rng.uniform(0.03, 0.25)), (1, 1), truth)


def segment_case(case):
    channel_axis = None if case.spacing else -1
    return nb.segment(case.image, "regions", spacing=case.spacing, channel_axis=channel_axis)


def load_trials(data_directory):
    tumors = list(load_tumors(data_directory))
    for index, tumor in enumerate(tumors):
        fold = 2 * index // len(tumors)  # a patient's scans are adjacent
        yield Trial("tumor", fold, tumor, segment_case(tumor))
        for seed in range(IMPLANTS_PER_SCAN * index, IMPLANTS_PER_SCAN * (index + 1)):
            implant = implant_tumor(tumor, seed)
            yield Trial("implant", fold, implant, segment_case(implant))
    organs = sorted(load_organs(data_directory), key=lambda case: case.name)
    result = segment_case(organs[0])
    kinds = sorted({organ.name.split("_")[0] for organ in organs})  # left and right share a fold
    for organ in organs:
        yield Trial("organ", kinds.index(organ.name.split("_")[0]) % 2, organ, result)
    pairs = islice(load_photographs(data_directory, "train"), 0, 17 * PHOTOGRAPH_COUNT, 17)
    for index, (image, (truth, *_)) in enumerate(pairs):
        second_largest = np.argsort(-np.bincount(truth.ravel()))[1]
        case = Case(f"photograph {index}", image, None, truth == second_largest)
        yield Trial("photograph", index % 2, case, segment_case(case))
    for seed in range(VESSEL_COUNT):
        case = draw_vessel(seed)
        yield Trial("vessel", seed % 2, case, segment_case(case))


def simulate_trial(trial):
    return simulate_clicks(partial(nb.propagate, trial.result), trial.case, CLICK_STRIDE)


def build_states(trial, clicks):
    graph = objects.get_seed_graph(trial.result.oversegmentation)
    basins = trial.result.basins
    truth = trial.case.truth
    sizes = graph.geodesic.sizes
    fractions = np.bincount(basins[truth], minlength=len(sizes) + 1)[1:] / sizes
    labels = np.zeros(len(sizes), np.int32)
    for count, click in enumerate(clicks, 1):
        labels[basins[click.index] - 1] = 1 + truth[click.index]
        weight = KIND_WEIGHTS[trial.kind] * min(count, MAX_CLICK_WEIGHT)
        for _, candidates in iterate_candidates(graph, labels // 2, labels == 1):
            nodes = candidates.nodes
            cues = candidates.compute_seed_cues()
            shares = sizes[nodes] / truth.sum()
            yield State(trial.fold, count, weight, candidates, cues, fractions[nodes], shares)


def sample_state(state, cues, names, rng):
    """Return the cues, true fractions and importance weights of some candidates."""
    rates = OUTSIDE_SAMPLING_RATE + state.true_fractions + (cues["within_limit"] > 0)
    masses = rates * state.shares
    indices = rng.choice(len(masses), SAMPLE_SIZE, p=masses / masses.sum())
    columns = [cues[name][indices] if name in cues else np.zeros(SAMPLE_SIZE) for name in names]
    weights = masses.sum() / rates[indices] / SAMPLE_SIZE
    return np.column_stack(columns), state.true_fractions[indices], weights


def fit_stage(states, cue_sets):
    """Return the non-negative weights that maximize the penalized soft Dice of ordered states."""
    names = list(dict.fromkeys(name for cues in cue_sets for name in cues))
    rng = np.random.default_rng(0)
    samples = [sample_state(*pair, names, rng) for pair in zip(states, cue_sets, strict=True)]
    cues, truths, shares = map(np.array, zip(*samples, strict=True))
    state_weights = np.array([state.weight for state in states])
    state_weights /= state_weights.sum()
    is_settled = np.array([state.click_count > SETTLED_CLICK_COUNT for state in states])
    penalties = DROP_PENALTY * state_weights * is_settled
    means = cues.mean(axis=(0, 1))
    deviations = cues.std(axis=(0, 1))
    design = np.insert((cues - means) / deviations, 0, 1, axis=2).astype(np.float32)
    design = design.reshape(truths.size, -1)

    def compute_loss(parameters):
        probabilities = special.expit(design @ np.float32(parameters)).reshape(truths.shape)
        totals = 1 + (shares * probabilities).sum(axis=1)
        dice = 2 * (shares * probabilities * truths).sum(axis=1) / totals
        drops = (np.roll(dice, 1) - dice).clip(0)
        penalized = np.r_[0, parameters[1:]]
        loss = RIDGE * penalized @ penalized - state_weights @ dice + penalties @ drops**2
        by_dice = np.roll(2 * penalties * drops, -1) - 2 * penalties * drops - state_weights
        by_logit = shares * (2 * truths - dice[:, np.newaxis]) * probabilities * (1 - probabilities)
        by_logit *= (by_dice / totals)[:, np.newaxis]
        return loss, 2 * RIDGE * penalized + np.float32(by_logit.ravel()) @ design

    start = np.r_[0, np.full(len(names), 0.3)]
    bounds = [(None, None)] + [(0, None)] * len(names)
    options = {"maxiter": 50}
    bias, *scaled = optimize.minimize(
        compute_loss, start, jac=True, bounds=bounds, options=options
    ).x
    weights = scaled / deviations
    pairs = [("bias", bias - weights @ means), *zip(names, weights, strict=True)]
    return {name: round(float(weight), 2) for name, weight in pairs if abs(weight) > 0.005}


def fit_cascade(states):
    cue_sets = [state.seed_cues for state in states]
    stages = [fit_stage(states, cue_sets)]
    while len(stages) < STAGE_COUNT:
        cue_sets = [
            state.seed_cues
            | state.candidates.compute_context_cues(objects.compute_logits(cues, stages[-1]))
            for state, cues in zip(states, cue_sets, strict=True)
        ]
        stages.append(fit_stage(states, cue_sets))
    return stages


def report_scores(trials, runs):
    print_header("Cases", "Count", "Dice, 1 click", "3 clicks", "10 clicks", "Mean largest drop")
    for kind in dict.fromkeys(trial.kind for trial in trials):
        selected = [run for trial, run in zip(trials, runs, strict=True) if trial.kind == kind]
        scores = [
            (run[0].dice, run[2].dice, run[-1].dice, compute_largest_drop(run)) for run in selected
        ]
        print_row(kind, len(selected), *np.mean(scores, axis=0))


def fit_weights(data_directory):
    trials = list(load_trials(data_directory))
    runs = [simulate_trial(trial) for trial in trials]
    print("With the current weights:\n")
    report_scores(trials, runs)
    states = []
    for _ in range(ROUND_COUNT):
        states += [
            state for pair in zip(trials, runs, strict=True) for state in build_states(*pair)
        ]
        objects.STAGE_WEIGHTS[:] = fit_cascade(states)
        runs = [simulate_trial(trial) for trial in trials]
    print(f"\nSTAGE_WEIGHTS = {objects.STAGE_WEIGHTS}\n", flush=True)
    report_scores(trials, runs)

    cascades = [fit_cascade([state for state in states if state.fold != fold]) for fold in (0, 1)]
    for index, trial in enumerate(trials):
        objects.STAGE_WEIGHTS[:] = cascades[trial.fold]
        runs[index] = simulate_trial(trial)
    print("\nWith weights fitted on the other fold:\n")
    report_scores(trials, runs)


def score_unseen_cases(data_directory):
    """Score new implants, and the next largest organs, with the current weights."""
    trials = []
    for index, tumor in enumerate(load_tumors(data_directory)):
        for seed in range(IMPLANTS_PER_SCAN * index, IMPLANTS_PER_SCAN * (index + 1)):
            implant = implant_tumor(tumor, UNSEEN_SEED + seed)
            trials.append(Trial("implant", 0, implant, segment_case(implant)))
    organs = list(load_organs(data_directory, ORGAN_COUNT))
    result = segment_case(organs[0])
    trials += [Trial("organ", 0, organ, result) for organ in organs]
    report_scores(trials, [simulate_trial(trial) for trial in trials])


if __name__ == "__main__":
    run_parts(__doc__, {"weights": fit_weights, "unseen": score_unseen_cases})
