"""Makes the manual's screenshots. Run it on a screen, or under Xvfb, of at least 1366×768."""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import napari
import tifffile
from PIL import Image
from skimage.data import brick

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from viewer_driver import ViewerDriver

from napari_basins.plugin.jobs.warmup import WARM_UP
from napari_basins.plugin.persistence import autosave
from napari_basins.plugin.queue.commands import QueueCommands
from napari_basins.samples import generate_cells

IMAGE_DIRECTORY = Path(__file__).with_name("images")
# The class and the points of each stroke.
TISSUE_STROKES = [
    (1, [(50, 50), (90, 110), (150, 130)]),
    (2, [(300, 200), (300, 320), (340, 440)]),
    (1, [(370, 300), (420, 320), (460, 310)]),
    (1, [(300, 50), (380, 90), (460, 90)]),
]
STROKE_WIDTH = 10  # pixels


def capture_window(driver):
    for _ in range(2):  # a timer may start a job, whose value changes the layout
        driver.wait_for_jobs()
        driver.qtbot.wait(500)
    pixels = driver.viewer.window.screenshot(canvas_only=False, flash=False)
    return Image.fromarray(pixels).convert("RGB")


def paint_stroke(driver, label, points):
    driver.session.teacher.paint_class(label)
    driver.wait_for_jobs()
    driver.document.seeds.brush_size = STROKE_WIDTH
    driver.drag_mouse(*points)


def save_screenshot(driver, name):
    capture_window(driver).save(IMAGE_DIRECTORY / f"{name}.webp", quality=88)


def close_image(driver):
    """Close all layers, without the offer to restore them."""
    driver.document.saved_revision = driver.document.revision
    driver.close_layers()


def capture_classes(driver):
    driver.viewer.open_sample("napari-basins", "tissue")
    driver.click_button("run")
    driver["count"].setValue(4)
    save_screenshot(driver, "classes")
    close_image(driver)


def capture_teaching(driver):
    driver.viewer.open_sample("napari-basins", "tissue")
    driver.panel.expand_steps("Segment")
    driver.expand_groups("Teach classes")
    for label, points in TISSUE_STROKES:
        paint_stroke(driver, label, points)
    save_screenshot(driver, "teaching")
    driver.click_button("live")
    driver.panel.find_group("Teach classes").set_expanded(False)
    close_image(driver)


def capture_review(driver):
    driver.viewer.add_image(brick()[:256, :256], name="bricks")
    driver.choose_option("preset", "bright-walls")
    driver.click_button("run")
    driver["count"].setValue(driver.document.count // 2)
    driver.click_button("keep")
    driver.expand_groups("Review")
    driver.click_button("review_next")
    save_screenshot(driver, "review")


def capture_tutorial(driver):
    driver.viewer.open_sample("napari-basins", "coins")
    driver.choose_option("preset", "nuclei")
    driver.click_button("run")
    save_screenshot(driver, "objects")

    driver.click_button("keep")
    driver.click_button("merge")
    driver.drag_mouse((50, 100), (50, 155))
    driver.click_button("delete")
    driver.drag_mouse((125, 153))
    driver.click_button("brush")
    driver.scroll_with_shift((125, 45), 1)
    driver.move_mouse((125, 45))
    save_screenshot(driver, "annotate")

    driver.click_button("measure")
    save_screenshot(driver, "export")

    driver.panel.expand_steps("Correct")
    driver.click_button("new")
    for point in ((186, 347), (260, 246)):
        driver.click_button("add_seed")
        driver.drag_mouse(point)
    save_screenshot(driver, "seeds")
    close_image(driver)


def capture_queue(driver, directory):
    directory.mkdir()
    for seed in range(12):
        tifffile.imwrite(directory / f"field{seed}.tif", generate_cells(seed)[0].pixels[0])
    close_image(driver)
    driver.choose_option("preset", "nuclei")
    commands = driver.session.get_service(QueueCommands)
    commands.open_directory(directory, directory / "annotations")
    for key in "ddsd":
        driver.wait_for_jobs()
        driver.press_key(key)
    driver.panel.find_group("Review").set_expanded(False)
    driver.expand_groups("Training set")
    save_screenshot(driver, "queue")
    driver.click_button("queue_close")


@contextmanager
def start_driver():
    """Open a viewer with the panel, whose autosaves go to a temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        autosave.get_autosave_directory = lambda: Path(directory)
        WARM_UP.schedule = lambda call_when_idle: None  # compile only what the pictures need
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        driver = ViewerDriver(viewer)
        driver.qtbot.wait(500)  # for the canvas to take its size
        yield driver
        viewer.close()
        driver.session.shut_down()


if __name__ == "__main__":
    with start_driver() as viewer_driver, tempfile.TemporaryDirectory() as queue_directory:
        capture_classes(viewer_driver)
        capture_teaching(viewer_driver)
        capture_tutorial(viewer_driver)
        capture_review(viewer_driver)
        capture_queue(viewer_driver, Path(queue_directory, "images"))
