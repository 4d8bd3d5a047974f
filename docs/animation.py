"""Makes the README's animation. Run it on a screen, or under Xvfb, of at least 1366×768."""

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont
from qtpy.QtCore import QPoint, Qt
from screenshots import (
    IMAGE_DIRECTORY,
    TISSUE_STROKES,
    capture_window,
    close_image,
    paint_stroke,
    start_driver,
)

FRAME_WIDTH = 960  # pixels
CAPTION_HEIGHT = 44  # pixels
CAPTION_COLOR = "#1f6fc0"
SHORT_DURATION = 500  # milliseconds
LONG_DURATION = 1600


def show_classes(driver):
    driver.viewer.open_sample("napari-basins", "tissue")
    yield "Open an image, in 2D or 3D", 2 * SHORT_DURATION
    driver.click_button("run")
    caption = "Press Run, and slide to the right number of classes"
    for count in (2, 3, 4, 5, 6, 8):
        driver["count"].setValue(count)
        yield caption, SHORT_DURATION
    driver["count"].setValue(4)
    yield caption, LONG_DURATION


def show_teaching(driver):
    caption = "Or teach your own classes with a few strokes"
    driver.panel.expand_steps("Segment")
    driver.expand_groups("Teach classes")
    for label, points in TISSUE_STROKES:
        paint_stroke(driver, label, points)
        yield caption, 2 * SHORT_DURATION
    yield caption, SHORT_DURATION
    driver.click_button("live")
    driver.panel.find_group("Teach classes").set_expanded(False)
    close_image(driver)


def show_objects(driver):
    driver.viewer.open_sample("napari-basins", "coins")
    driver.panel.expand_steps("Image", "Segment")
    driver.choose_option("preset", "nuclei")
    caption = "Find nuclei, cells and other objects"
    yield caption, SHORT_DURATION
    driver.click_button("run")
    yield caption, LONG_DURATION

    caption = "Merge, split or delete with a click"
    driver.click_button("keep")
    driver.click_button("delete")
    for point in ((125, 153), (197, 212)):
        yield caption, SHORT_DURATION
        driver.drag_mouse(point)
    yield caption, 2 * SHORT_DURATION


def show_measurement(driver):
    caption = "Measure, set a threshold, and apply it all to a folder"
    driver.click_button("measure")
    driver.expand_groups("Histogram")
    yield caption, 2 * SHORT_DURATION
    plot = driver["histogram"]
    for area in (1200, 1500, 1900):
        position = QPoint(round(plot.map_to_widget(area).x()), plot.height() // 2)
        driver.qtbot.mousePress(plot, Qt.MouseButton.LeftButton, pos=QPoint(0, position.y()))
        driver.qtbot.mouseRelease(plot, Qt.MouseButton.LeftButton, pos=position)
        yield caption, SHORT_DURATION
    yield caption, LONG_DURATION
    close_image(driver)


def capture_frame(driver, caption):
    """Return the canvas and the panel, above `caption`."""
    window = capture_window(driver)
    corner = driver.canvas.mapTo(driver.canvas.window(), QPoint())
    picture = window.crop(
        (corner.x(), corner.y(), window.width, corner.y() + driver.canvas.height())
    )
    height = round(FRAME_WIDTH * picture.height / picture.width)
    frame = Image.new("RGB", (FRAME_WIDTH, height + CAPTION_HEIGHT), CAPTION_COLOR)
    frame.paste(picture.resize((FRAME_WIDTH, height), Image.LANCZOS))
    font = ImageFont.truetype(findfont("DejaVu Sans"), CAPTION_HEIGHT // 2)
    center = FRAME_WIDTH / 2, height + CAPTION_HEIGHT / 2
    ImageDraw.Draw(frame).text(center, caption, "white", font, anchor="mm")
    return frame


def save_animation(driver):
    """Each scene yields, after each of its steps, a caption and a duration."""
    frames = []
    durations = []
    for scene in (show_classes, show_teaching, show_objects, show_measurement):
        for caption, duration in scene(driver):
            frame = capture_frame(driver, caption)
            frames.append(frame.resize(frames[0].size) if frames else frame)
            durations.append(duration)
    options = {"append_images": frames[1:], "duration": durations, "loop": 0, "quality": 70}
    frames[0].save(IMAGE_DIRECTORY / "overview.webp", save_all=True, method=6, **options)


if __name__ == "__main__":
    with start_driver() as viewer_driver:
        save_animation(viewer_driver)
