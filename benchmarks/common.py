"""Inputs, timing and tables that the benchmarks share."""

import argparse
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image


def parse_arguments(description, parts):
    """Parse the data directory and the names of the parts to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    return parser.parse_args()


def run_parts(description, parts):
    """Run the chosen functions of `parts`, each on the data directory."""
    options = parse_arguments(description, parts)
    for name in options.only:
        print(f"\n## {name}\n", flush=True)
        parts[name](options.data)


def load_photograph_mosaic(data, side=2048):
    """Return an RGB mosaic of BSDS500's landscape photographs."""
    photographs = (np.asarray(Image.open(p)) for p in sorted(data.glob("bsds500/images/*/*.jpg")))
    tiles = [photograph[:320, :480] for photograph in photographs if photograph.shape[0] == 321]
    column_count = -(-side // 480)
    row_count = -(-side // 320)
    rows = [
        [tiles[(y * column_count + x) % len(tiles)] for x in range(column_count)]
        for y in range(row_count)
    ]
    return np.vstack([np.hstack(row) for row in rows])[:side, :side].copy()


def load_nuclei_mosaic(data):
    """Return a 2080×2088 mosaic of fluorescent nuclei."""
    images = (np.asarray(Image.open(p)) for p in sorted(data.glob("nuclei_dsb2018/images/*.png")))
    tiles = [image for image in images if image.shape == (520, 696)]
    return np.block([[tiles[(3 * y + x) % len(tiles)] for x in range(3)] for y in range(4)])


def convert_to_gray(rgb):
    return np.asarray(Image.fromarray(rgb).convert("L"))


def load_nuclei_volume(data):
    return tifffile.imread(data / "nuclei3d_cells3d" / "nuclei.tif")


def measure_warm_seconds(function, repeats=5):
    """Return the median time of warm calls."""
    function()
    return float(np.median([time_call(function) for _ in range(repeats)]))


def time_call(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def print_header(*columns):
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def compare_speed(name, function, peers, peer_repeats=3):
    """Print the time of `function` beside that of the fastest of the named peers."""
    seconds = measure_warm_seconds(function)
    peer_seconds, peer = min(
        (measure_warm_seconds(peer_function, peer_repeats), peer)
        for peer, peer_function in peers.items()
    )
    print_row(name, peer, peer_seconds, seconds, f"{peer_seconds / seconds:.1f}×")


def print_speed_header():
    print_header("Work", "Fastest peer", "Peer (s)", "napari-basins (s)", "Ratio")
