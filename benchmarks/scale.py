"""Time and memory of clustering very many basins, and the time to compile from an empty cache."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from unittest.mock import patch

import numpy as np
from common import print_header, print_row, run_parts
from speed import compute_basin_attributes

import napari_basins as nb
from napari_basins.core.grouping.cluster.linkage import LINKAGES, rounds
from napari_basins.core.grouping.cluster.linkage.metrics import METRICS


def measure_linkage(points, method, metric):
    nb.linkage(points[:1000], method, metric)
    tracemalloc.start()
    start = time.perf_counter()
    nb.linkage(points, method, metric)
    duration = time.perf_counter() - start
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration:.1f} s, {peak / 1e6:.0f} MB"


def report_clustering(data):
    points = compute_basin_attributes(data, 100_000)
    print_header(f"{len(points):,} basins", *LINKAGES)
    for metric in METRICS:
        print_row(metric, *(measure_linkage(points, method, metric) for method in LINKAGES))
    points = compute_basin_attributes(data, 1_000_000, side=3200)
    print(
        f"\nEuclidean Ward, {len(points):,} basins: {measure_linkage(points, 'ward', 'euclidean')}"
    )


def report_dimensions(data):
    """Time both searches of Ward linkage on noise, to show where one overtakes the other."""
    print_header("Columns of 10,000 points", "k-d tree", "Matrix products", "Selected")
    for column_count in (8, 10, 12, 16, 24):
        points = np.random.default_rng(0).normal(size=(10_000, column_count))
        cells = []
        for fraction in (np.inf, 0, rounds._MAX_VISITED_FRACTION):
            with patch.object(rounds, "_MAX_VISITED_FRACTION", fraction):
                cells.append(measure_linkage(points, "ward", "euclidean"))
        print_row(column_count, *cells)


def report_compilation(data):
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            start = time.perf_counter()
            command = "from napari_basins.plugin.jobs.warmup import WARM_UP; WARM_UP.load_kernels()"
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", command], env=environment, check=True)
            print(f"All kernels, {state} cache: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    run_parts(
        __doc__,
        {
            "clustering": report_clustering,
            "dimensions": report_dimensions,
            "compilation": report_compilation,
        },
    )
