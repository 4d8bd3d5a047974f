"""The slider, the tools and a run in a real viewer, beside napari's repaint alone."""

import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from common import (
    convert_to_gray,
    load_nuclei_volume,
    load_photograph_mosaic,
    print_header,
    print_row,
    run_parts,
)
from qtpy.QtCore import QEvent, QTimer

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from viewer_driver import ViewerDriver

import napari_basins as nb
from napari_basins.core.annotation.basin_map import MAX_BRUSH_SIZE
from napari_basins.plugin.jobs.warmup import WARM_UP
from napari_basins.plugin.persistence import autosave

REPEAT_COUNT = 15
SETTLING_TIME = 150  # milliseconds between two timed actions
OBJECT_COUNT = 2000


def load_images(data):
    volume = np.pad(load_nuclei_volume(data), [(0, 40), (0, 256), (0, 256)], "symmetric")
    return {"2048²": convert_to_gray(load_photograph_mosaic(data)), "100×512×512": volume}


def open_viewers(data, preset):
    for name, image in load_images(data).items():
        driver = ViewerDriver(napari.Viewer())
        driver.viewer.window.resize(1366, 740)
        driver.session.segmenter.set_recipe(nb.Recipe.preset(preset))
        driver.viewer.add_image(image)
        driver.qtbot.wait(SETTLING_TIME)
        WARM_UP.load_kernels()
        yield name, driver
        driver.close_layers()
        driver.viewer.close()


def time_action(driver, action, prepare=lambda index: None):
    """Return the median milliseconds from an action until the canvas has been drawn."""
    durations = []
    for index in range(REPEAT_COUNT):
        prepare(index)
        driver.qtbot.wait(SETTLING_TIME)
        driver.wait_for_jobs()
        start = time.perf_counter()
        action(index)
        driver.canvas.grabFramebuffer()
        durations.append(time.perf_counter() - start)
    return 1000 * float(np.median(durations))


def time_longest_stall(driver, action):
    """Return the longest pause of the event loop, in seconds, until an action's jobs are done."""
    ticks = [time.perf_counter()]
    timer = QTimer(interval=1)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    action()
    driver.wait_for_jobs()
    driver.qtbot.wait(SETTLING_TIME)
    timer.stop()
    return np.diff(ticks).max()


def click_pixel(driver, point):
    driver.send_mouse_event(QEvent.Type.MouseButtonPress, point, is_down=True)
    driver.send_mouse_event(QEvent.Type.MouseButtonRelease, point)


def find_object_points(driver):
    """Return a pixel of each displayed object of ordinary size."""
    plane_index = tuple(driver.viewer.dims.current_step[:-2])
    plane = driver.annotation.data[plane_index]
    sizes = np.bincount(driver.annotation.data.ravel())
    areas = np.bincount(plane.ravel(), minlength=len(sizes))
    labels = np.flatnonzero((areas > 200) & (sizes < 4 * sizes[1:].mean()))[: 4 * REPEAT_COUNT]
    pixel_lists = (np.argwhere(plane == label) for label in labels)
    return [(*plane_index, *pixels[len(pixels) // 2]) for pixels in pixel_lists] * 4


def benchmark_slider(data):
    print_header("Image", "Repaint alone (ms)", "Slider tick (ms)", "Ratio")
    for name, driver in open_viewers(data, "classes"):
        driver.click_button("run")
        slider = driver["count"]
        slider.setSliderDown(True)
        repaint = time_action(driver, lambda index: None)
        tick = time_action(driver, lambda index: slider.setValue(2 + index))
        print_row(name, f"{repaint:.0f}", f"{tick:.0f}", f"{tick / repaint:.2f}×")


def benchmark_tools(data):
    print_header("Image", "Repaint alone (ms)", "Hover", "Paint", "Merge", "Split", "Undo")
    for name, driver in open_viewers(data, "regions"):
        driver.run_segmentation(OBJECT_COUNT)
        driver.session.commands.accept_preview()
        points = find_object_points(driver)
        driver.click_button("brush")
        driver.session.toolbox.options.brush_size = MAX_BRUSH_SIZE
        repaint = time_action(driver, lambda i: None)
        durations = [
            time_action(
                driver, lambda i: driver.send_mouse_event(QEvent.Type.MouseMove, points[i])
            ),
            time_action(driver, lambda i: click_pixel(driver, points[i])),
        ]
        driver.click_button("merge")
        durations.append(
            time_action(
                driver,
                lambda i: click_pixel(driver, points[REPEAT_COUNT + 2 * i + 1]),
                prepare=lambda i: click_pixel(driver, points[REPEAT_COUNT + 2 * i]),
            )
        )
        driver.click_button("split")
        durations.append(time_action(driver, lambda i: click_pixel(driver, points[-1 - i])))
        durations.append(time_action(driver, lambda i: driver.annotation.undo()))
        print_row(name, f"{repaint:.0f}", *(f"{duration / repaint:.1f}×" for duration in durations))


def benchmark_stalls(data):
    """The first run and Accept add a layer, so napari's own time for that is beside them."""
    presets = ("nuclei", "dark-walls")
    print_header(
        "Image", "napari adds a layer (s)", "First run", *presets, "Accept", "Measure", "Save"
    )
    for name, driver in open_viewers(data, "classes"):
        empty = np.zeros(driver.document.source.image.data.shape, np.uint8)
        stalls = [time_longest_stall(driver, lambda: driver.viewer.add_labels(empty))]
        driver.viewer.layers.pop()
        path = autosave.get_autosave_directory() / "a.basins"
        actions = [
            driver["run"].click,
            *(lambda preset=preset: driver.choose_option("preset", preset) for preset in presets),
            driver["keep"].click,
            driver["measure"].click,
            lambda: driver.save_workspace(path),
        ]
        stalls += [time_longest_stall(driver, action) for action in actions]
        print_row(name, *(f"{stall:.2f}" for stall in stalls))


if __name__ == "__main__":
    parts = {"slider": benchmark_slider, "tools": benchmark_tools, "stalls": benchmark_stalls}
    with tempfile.TemporaryDirectory() as directory:
        autosave.get_autosave_directory = lambda: Path(directory)
        run_parts(__doc__, parts)
