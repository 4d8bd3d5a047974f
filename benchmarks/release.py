"""Speed and memory of this checkout beside a checkout of release 0.1.0 (commit 225c89f).

Each measurement runs in a subprocess of its own, with that checkout first on the path.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import (
    convert_to_gray,
    load_nuclei_mosaic,
    load_nuclei_volume,
    load_photograph_mosaic,
    print_header,
    print_row,
    time_call,
)

CHECKOUT = Path(__file__).resolve().parents[1]
PRESETS = ("classes", "regions", "nuclei", "dark-walls", "bright-walls", "ncut")
WATERSHED_LEVEL = 0.02


def load_image(data, name):
    if name == "100×512×512":
        return np.pad(load_nuclei_volume(data), [(0, 40), (0, 256), (0, 256)], "symmetric")
    if name == "2080×2088 of nuclei":
        return load_nuclei_mosaic(data)
    mosaic = convert_to_gray(load_photograph_mosaic(data))
    if name == "tenfold":
        return np.pad(mosaic, [(0, 2048), (0, 4 * 2048)], "symmetric")
    return mosaic[:256, :256].copy() if name == "256²" else mosaic


def run_preset(image, preset, **options):
    import napari_basins as nb

    return nb.segment(image, preset, **options).labels()


def time_fastest_call(function, repeat_count):
    return min(time_call(function) for _ in range(repeat_count))


def measure_seconds(data, image_name, preset, repeat_count):
    image = load_image(data, image_name)
    run_preset(image[..., :64, :512][:512].copy(), preset)  # loads the kernels
    return time_fastest_call(lambda: run_preset(image, preset), repeat_count)


def measure_bytes_per_pixel(data, image_name, preset):
    image = load_image(data, image_name)
    run_preset(image[..., :64, :512][:512].copy(), preset)
    tracemalloc.start()
    run_preset(image, preset)
    return tracemalloc.get_traced_memory()[1] / image.size


def measure_watershed_ratio(data):
    import diplib

    import napari_basins as nb

    relief = nb.relief(nb.smooth(load_nuclei_volume(data).astype(np.float32), time_step=0.06))
    max_depth = WATERSHED_LEVEL * float(np.ptp(relief))
    peer_seconds = time_fastest_call(
        lambda: diplib.Watershed(relief, connectivity=1, maxDepth=max_depth, flags={"labels"}), 2
    )
    return peer_seconds / time_fastest_call(
        lambda: nb.oversegment(relief, level=WATERSHED_LEVEL), 6
    )


def measure_channel_seconds(data):
    image = np.random.default_rng(0).normal(size=(512, 512, 64)).astype(np.float32)
    run_preset(image[:128, :128], "classes", channel_axis=-1)
    return time_call(lambda: run_preset(image, "classes", channel_axis=-1))


def measure_first_result(data, preset, interface):
    """Return the seconds to the first labels with an empty cache, after the interface's imports."""
    import napari_basins as nb

    image = convert_to_gray(load_photograph_mosaic(data, 256))
    if interface == "widget":
        import napari.layers  # noqa: F401

    start = time.perf_counter()
    with_warm_up = interface == "widget"
    if with_warm_up and Path(nb.__file__).is_relative_to(CHECKOUT):
        from napari_basins.plugin.jobs.warmup import WARM_UP

        WARM_UP.schedule(lambda start_warm_up: start_warm_up())
        WARM_UP.wait_until_ready(nb.Recipe.preset(preset))
    elif with_warm_up:
        from napari_basins.plugin.warmup import warm_up

        warm_up().wait(classes_only=preset == "classes")
    run_preset(image, preset)
    seconds = time.perf_counter() - start
    stop_subprocesses()
    return seconds


def stop_subprocesses():
    """Stop the rest of the warm-up, which would slow down the next measurement."""
    import psutil

    for child in psutil.Process().children():
        child.kill()


def run_measurement(options, checkout, function, *arguments, **environment):
    """Return ``function(data, *arguments)``, computed with the package in `checkout`."""
    code = (
        f"import os, pathlib, release; data = pathlib.Path({str(options.data.resolve())!r}); "
        f"print(release.{function.__name__}(data, *{arguments!r}), flush=True); os._exit(0)"
    )
    path = os.pathsep.join([str(checkout.resolve() / "src"), str(CHECKOUT / "benchmarks")])
    environment = os.environ | environment | {"PYTHONPATH": path}
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", code], env=environment))


def compare_checkouts(options, function, *arguments):
    """Return the measurement of the release and that of this checkout."""
    checkouts = options.release, CHECKOUT
    return [run_measurement(options, checkout, function, *arguments) for checkout in checkouts]


def print_times(name, release_seconds, seconds):
    print_row(name, f"{release_seconds:.3g}", f"{seconds:.3g}", f"{release_seconds / seconds:.1f}×")


def report_preset_times(options, image_name, repeat_count):
    print_header(image_name, "Release (s)", "Now (s)", "Speed-up")
    for preset in options.presets or PRESETS:
        times = compare_checkouts(options, measure_seconds, image_name, preset, repeat_count)
        print_times(preset, *times)


def report_watershed(options):
    print_header("Speed over DIPlib", "Release", "Now")
    ratios = compare_checkouts(options, measure_watershed_ratio)
    print_row(f"60×256×256, level {WATERSHED_LEVEL}", *(f"{ratio:.1f}×" for ratio in ratios))


def report_scaling(options):
    print_header("Preset", "2048² (s)", "Ten times the pixels (s)", "Ratio")
    for preset in options.presets or PRESETS:
        base = run_measurement(options, CHECKOUT, measure_seconds, "2048²", preset, 3)
        tenfold = run_measurement(options, CHECKOUT, measure_seconds, "tenfold", preset, 2)
        print_row(preset, f"{base:.2f}", f"{tenfold:.2f}", f"{tenfold / base:.1f}×")


def report_channels(options):
    print_header("classes", "Release (s)", "Now (s)", "Speed-up")
    print_times("512², 64 channels of noise", *compare_checkouts(options, measure_channel_seconds))


def report_first_result(options, interface):
    print_header(f"First result, {interface}", "Release (s)", "Now (s)", "Speed-up")
    for preset in options.presets or ("classes", "nuclei", "regions"):
        times = []
        for checkout in (options.release, CHECKOUT):
            with tempfile.TemporaryDirectory() as cache:
                arguments = measure_first_result, preset, interface
                times.append(run_measurement(options, checkout, *arguments, NUMBA_CACHE_DIR=cache))
        print_times(preset, *times)


def report_memory(options, image_name):
    print_header(f"Peak bytes per pixel, {image_name}", "Release", "Now")
    for preset in options.presets or PRESETS:
        peaks = compare_checkouts(options, measure_bytes_per_pixel, image_name, preset)
        print_row(preset, *(f"{peak:.1f}" for peak in peaks))


PARTS = {
    "volume": lambda options: report_preset_times(options, "100×512×512", 2),
    "image": lambda options: report_preset_times(options, "2048²", 3),
    "nuclei-image": lambda options: report_preset_times(options, "2080×2088 of nuclei", 3),
    "small-image": lambda options: report_preset_times(options, "256²", 9),
    "watershed": report_watershed,
    "scaling": report_scaling,
    "channels": report_channels,
    "first-widget": lambda options: report_first_result(options, "widget"),
    "first-api": lambda options: report_first_result(options, "API"),
    "image-memory": lambda options: report_memory(options, "2048²"),
    "volume-memory": lambda options: report_memory(options, "100×512×512"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--release", type=Path, required=True, help="a checkout of the release")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--presets", nargs="+", choices=PRESETS, help="by default, each part's own")
    options = parser.parse_args()
    for name in options.only:
        print(f"\n## {name}\n", flush=True)
        PARTS[name](options)


if __name__ == "__main__":
    main()
