"""The command line: start-up, directories, and an image larger than memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import tifffile
from common import (
    convert_to_gray,
    load_nuclei_mosaic,
    load_photograph_mosaic,
    measure_warm_seconds,
    print_header,
    print_row,
    run_parts,
)

import napari_basins as nb
from napari_basins.io.image_file import ImageFile

FILE_COUNT = 200
FILE_SIDE = 256  # pixels
TILE_SIDE = 4096  # pixels
TILE_REPEATS = 8  # along each axis of the large image

BASELINE_SCRIPT = """
import sys
from skimage import filters, io, segmentation
labels = segmentation.watershed(filters.sobel(io.imread(sys.argv[1])))
io.imsave(sys.argv[2], labels, check_contrast=False)
"""


def measure_process(*arguments):
    """Return the seconds and the peak gigabytes of a Python process."""
    start_time = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, exit_status, usage = os.wait4(process.pid, 0)
    assert exit_status == 0
    return time.perf_counter() - start_time, usage.ru_maxrss * 1024 / 1e9


def measure_segment_command(path):
    with tempfile.TemporaryDirectory() as output_directory:
        return measure_process("-m", "napari_basins", "segment", path, "--out", output_directory)


def benchmark_directory(data_directory):
    """Compare the command with a scikit-image script, and with a loop over the API."""
    mosaic = convert_to_gray(load_photograph_mosaic(data_directory, TILE_SIDE))
    with (
        tempfile.TemporaryDirectory() as input_directory,
        tempfile.TemporaryDirectory() as output_directory,
    ):
        paths = [Path(input_directory, f"{index}.tif") for index in range(FILE_COUNT)]
        for index, path in enumerate(paths):
            top, left = np.multiply(divmod(index, TILE_SIDE // FILE_SIDE), FILE_SIDE)
            tifffile.imwrite(path, mosaic[top : top + FILE_SIDE, left : left + FILE_SIDE])

        def segment_with_api():
            for path in paths:
                image = nb.read(path)
                labels = nb.segment(image.data).labels()
                nb.write_labels(Path(output_directory, path.name), labels, image)

        script_arguments = ("-c", BASELINE_SCRIPT, paths[0], Path(output_directory, "script.tif"))
        script_seconds = measure_warm_seconds(lambda: measure_process(*script_arguments))
        file_seconds = measure_warm_seconds(lambda: measure_segment_command(paths[0]))
        loop_seconds = measure_warm_seconds(segment_with_api, 3) + file_seconds
        directory_seconds = measure_warm_seconds(
            lambda: measure_segment_command(input_directory), 3
        )
    print_header("Work", "Baseline", "Baseline (s)", "Command (s)", "Ratio")
    for work, baseline, baseline_seconds, command_seconds in (
        (f"One {FILE_SIDE}² file", "a scikit-image watershed script", script_seconds, file_seconds),
        (f"{FILE_COUNT} files", "a warm loop, plus one start-up", loop_seconds, directory_seconds),
    ):
        ratio = command_seconds / baseline_seconds
        print_row(work, baseline, baseline_seconds, command_seconds, f"{ratio:.2f}")


def benchmark_large_image(data_directory):
    """Compare the throughput in chunks with that in memory."""
    tile = convert_to_gray(load_photograph_mosaic(data_directory, TILE_SIDE))
    image = da.tile(da.from_array(tile, TILE_SIDE // 2), (TILE_REPEATS, TILE_REPEATS))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "image.ome.zarr")
        nb.write_labels(path, image, ImageFile.from_array(image, "YX"))
        chunked_seconds, peak_gigabytes = measure_segment_command(path)
    tile_seconds = measure_warm_seconds(lambda: nb.segment(tile).labels(), 3)
    throughput_ratio = TILE_REPEATS**2 * tile_seconds / chunked_seconds
    print_header(
        f"{len(image)}² in chunks (s)",
        "Peak (GB)",
        f"{TILE_SIDE}² in memory (s)",
        "Throughput in chunks, relative to that",
    )
    print_row(
        f"{chunked_seconds:.0f}",
        *(f"{x:.2f}" for x in (peak_gigabytes, tile_seconds, throughput_ratio)),
    )


def benchmark_stitching(data_directory):
    """Compare the labels from chunks with those from the whole image."""
    print_header("Image, in chunks of 512²", "Agreement with the whole")
    image = load_photograph_mosaic(data_directory).transpose(2, 0, 1)
    result = nb.segment(image, channel_axis=0, rgb=True)
    chunked = nb.segment(da.from_array(image), result.to_model(6), channel_axis=0, chunk=512)
    agreement = (chunked.labels().compute() == result.labels(6)).mean()
    print_row("2048² of photographs, 6 classes, fraction of pixels", f"{agreement:.4f}")

    image = load_nuclei_mosaic(data_directory)
    labels = nb.segment(da.from_array(image), "nuclei", chunk=512).labels().compute()
    scores = nb.compare(labels, nb.segment(image, "nuclei").labels(), scores=["object F1"])
    print_row("2080×2088 of nuclei, object F1", f"{scores['object F1']:.4f}")


if __name__ == "__main__":
    benchmarks = {
        "directory": benchmark_directory,
        "large": benchmark_large_image,
        "stitching": benchmark_stitching,
    }
    run_parts(__doc__, benchmarks)
