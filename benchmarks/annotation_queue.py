"""An annotation queue in a real viewer: the delay from one key to the next image, and memory."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
import psutil
import tifffile

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from viewer_driver import TIMEOUT, ViewerDriver

import napari_basins as nb
from napari_basins.plugin.jobs.warmup import WARM_UP
from napari_basins.plugin.persistence import autosave
from napari_basins.plugin.queue.commands import DONE_KEY, QueueCommands
from napari_basins.samples import generate_cells

WARM_UP_COUNT = 5  # images that are left out of the figures


def write_images(directory, image_count, channel_count):
    directory.mkdir()
    fields = [generate_cells(seed)[0].pixels[:channel_count] for seed in range(4)]
    for index in range(image_count):
        pixels = fields[index % len(fields)]
        tifffile.imwrite(directory / f"{index}.ome.tif", pixels, metadata={"axes": "CYX"})
    return pixels.shape


def time_next_image(driver, commands):
    """Return the seconds from the key until the next image, already segmented, has been drawn."""
    driver.wait_for_jobs()
    start_time = time.perf_counter()
    driver.press_key(DONE_KEY.lower())
    driver.qtbot.waitUntil(lambda: not commands.is_busy, timeout=TIMEOUT)
    driver.canvas.grabFramebuffer()
    return time.perf_counter() - start_time


def benchmark_queue(directory, image_count, channel_count):
    shape = write_images(directory / "images", image_count + 1, channel_count)
    driver = ViewerDriver(napari.Viewer())
    driver.viewer.window.resize(1366, 740)
    WARM_UP.load_kernels()  # or they would load in the background, and add to the memory
    driver.session.segmenter.set_recipe(nb.Recipe.preset("nuclei"))
    commands = driver.session.get_service(QueueCommands)
    commands.open_directory(directory / "images", directory / "annotations")
    delays = []
    megabytes = []
    for _ in range(image_count):
        delays.append(time_next_image(driver, commands))
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    assert commands.queue.count_statuses()["done"] == image_count
    median, slow = np.percentile(delays[WARM_UP_COUNT:], [50, 95])
    quarters = np.array_split(megabytes[WARM_UP_COUNT:], 4)
    print(f"{image_count} images of shape {shape}, {len(driver.viewer.layers)} layers at the end")
    print(f"Key to next image (s): median {median:.2f}, 95th percentile {slow:.2f}")
    print("Resident memory by quarter (MB):", *(f"{np.median(part):.0f}" for part in quarters))
    commands.close_queue()
    driver.close_layers()
    driver.viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--channels", type=int, default=1, choices=[1, 2, 3])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        autosave.get_autosave_directory = lambda: Path(name, "autosave")
        benchmark_queue(Path(name), options.images, options.channels)
