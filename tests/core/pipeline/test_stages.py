import tracemalloc

import numpy as np
import pytest
from oracles import same_partition
from phantoms import make_patchwork

import napari_basins as nb
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.pipeline.stages import Pipeline
from napari_basins.core.runtime.progress import CancelledError, ProgressMonitor, use_monitor


@pytest.mark.parametrize(
    ("change", "first_stage"),
    [({"max_count": 9}, "Rating counts"), ({"linkage": "single"}, "Grouping"),
     ({"level": 0.1}, "Merging basins"), ({"iterations": 1}, "Smoothing")],
)  # fmt: skip
def test_a_change_reruns_no_earlier_stage(change, first_stage):
    image = make_patchwork(3, 0)[0]
    stages = []
    pipeline = Pipeline(MultichannelImage.from_array(image))
    recipe = nb.Recipe(**change)
    pipeline.run(nb.Recipe())
    with use_monitor(ProgressMonitor(lambda stage, _: stages.append(stage))):
        result = pipeline.run(recipe)
    assert stages[0] == first_stage
    assert np.array_equal(result.labels(), nb.segment(image, recipe).labels())


def test_a_cancelled_run_leaves_the_cache_usable():
    image = make_patchwork(3, 0)[0]
    pipeline = Pipeline(MultichannelImage.from_array(image))
    monitor = ProgressMonitor(lambda stage, _: stage == "Flooding" and monitor.cancel.set())
    with use_monitor(monitor), pytest.raises(CancelledError):
        pipeline.run(nb.Recipe())
    assert np.array_equal(pipeline.run(nb.Recipe()).labels(), nb.segment(image).labels())


def test_user_basins_replace_the_watershed():
    image, truth = make_patchwork(4, 0)
    assert same_partition(nb.segment(image, basins=truth * 1000).labels(4), truth)


def test_pure_noise_needs_memory_in_proportion(rng):
    image = rng.integers(0, 256, (2048, 2048), np.uint8)
    nb.segment(image[:64, :64])
    tracemalloc.start()
    result = nb.segment(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.basins.max() > 100_000
    assert peak < 60 * image.size


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros(5), {}, "2 or 3 spatial axes"),
        (np.zeros((0, 5)), {}, "empty"),
        (np.zeros((5, 5)), {"mask": np.ones((4, 5))}, r"\(4, 5\)"),
        (np.zeros((5, 5)), {"mask": np.zeros((5, 5))}, "mask is empty"),
        (np.zeros((5, 5)), {"spacing": (1, 0)}, "positive"),
        (np.zeros((5, 5)), {"channel_axis": 2}, "out of range"),
        (np.zeros((5, 5)), {"recipe": "unknown"}, "presets are: classes"),
        (np.full((5, 5), np.nan), {}, "NaN"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        nb.segment(image, **options)


def test_the_padding_of_a_scan_joins_its_air(rng):
    radius = np.hypot(*np.indices((128, 128)) - 63.5)
    tissues = np.digitize(radius, [15, 30, 45, 64])
    scan = np.where(
        tissues == 4, -3024, rng.normal(np.take([600, 150, -100, -1000, 0], tissues), 10)
    )
    assert nb.compare(nb.segment(scan).labels(4), 1 + tissues.clip(max=3))["Dice"] > 0.97
