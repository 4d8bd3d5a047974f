import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from phantoms import make_patchwork
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

import napari_basins as nb
from napari_basins.core.pipeline.stages import Pipeline
from napari_basins.core.runtime.progress import check_cancelled
from napari_basins.plugin.document.script import generate_script
from napari_basins.plugin.jobs.notifications import disable_markup, run_command

IMAGE = make_patchwork(4, 0, (96, 96))[0]


@pytest.fixture
def grouping_gate(monkeypatch):
    """A run blocks after its basins until this event is set."""
    gate = threading.Event()
    run_pipeline = Pipeline.run

    def run_after_gate(*arguments, **options):
        while not gate.wait(0.01):
            check_cancelled()
        return run_pipeline(*arguments, **options)

    monkeypatch.setattr(Pipeline, "run", run_after_gate)
    yield gate
    gate.set()


def start_blocked_run(driver):
    layer = driver.viewer.add_image(IMAGE, name="a")
    document = driver.document
    driver.session.segmenter.run()
    driver.qtbot.waitUntil(lambda: document.segmentation is not None, timeout=240_000)
    return layer


@pytest.mark.parametrize("action", ["rename", "close", "rerun", "cancel", "open another"])
def test_action_during_a_run(driver, grouping_gate, action):
    layer = start_blocked_run(driver)
    document = driver.document
    match action:
        case "rename":
            layer.name = "b"
        case "close":
            driver.viewer.layers.remove(layer)
        case "rerun":
            driver.session.segmenter.run()
        case "cancel":
            driver.session.segmenter.runner.cancel_jobs()
        case "open another":
            driver.viewer.add_image(IMAGE.T, name="other")
    grouping_gate.set()
    driver.wait_for_jobs()
    expected_names = {
        "rename": ["b", "b preview"],
        "close": [],
        "rerun": ["a", "a preview"],
        "cancel": ["a"],
        "open another": ["a", "other", "a preview"],
    }
    assert [each.name for each in driver.viewer.layers] == expected_names[action]
    assert (driver.document is document) == (action not in ("close", "open another"))
    assert not driver.messages


def test_cancelled_run_leaves_the_result_and_the_model(driver, grouping_gate, tmp_path):
    grouping_gate.set()
    driver.segment_image(IMAGE, count=3)
    labels = driver.preview.data.copy()
    grouping_gate.clear()
    driver.session.segmenter.change_parameters(iterations=1, level=0.1)
    driver.qtbot.wait(100)
    driver.session.segmenter.runner.cancel_jobs()
    grouping_gate.set()
    driver.save_workspace(tmp_path / "a.basins")
    assert np.array_equal(driver.preview.data, labels)
    assert np.array_equal(nb.segment(IMAGE, tmp_path / "a.basins").labels(), labels)


def test_run_reads_a_snapshot_of_the_mask(driver):
    driver.viewer.add_image(IMAGE)
    mask = driver.viewer.add_labels(np.tri(96, dtype=np.uint8))
    driver.document.set_source(replace(driver.document.source, mask=mask))
    driver.session.segmenter.run()
    mask.data[...] = 1
    driver.wait_for_jobs()
    assert np.array_equal(driver.preview.data > 0, np.tri(96))


def test_selection_activates_the_owner_of_a_layer(driver):
    first = driver.segment_image(IMAGE, count=3)
    first_labels = driver.viewer.add_labels(np.zeros(IMAGE.shape, int))
    second = driver.segment_image(IMAGE.T, count=5)
    for layer, image, count in [(first, first, 3), (second, second, 5), (first_labels, first, 3)]:
        driver.viewer.layers.selection.active = layer
        assert (driver.document.source.image, driver.document.count) == (image, count)


@pytest.mark.parametrize("is_preview_selected", [False, True])
def test_closed_image_takes_its_previews_and_leaves_its_labels(driver, is_preview_selected):
    image = driver.segment_image(IMAGE)
    driver.session.segmenter.set_stage_displayed("relief", True)
    driver.session.commands.accept_preview()
    driver.viewer.layers.selection = {image, *[driver.preview] * is_preview_selected}
    driver.viewer.layers.remove_selected()
    driver.wait_for_jobs()
    assert [layer.name for layer in driver.viewer.layers] == ["a labels"]
    driver.viewer.add_image(IMAGE)
    assert not driver.document.labels


def test_previews_carry_the_whole_geometry(driver):
    geometry = {"scale": (5, 0.5, 0.5), "translate": (1, 2, 3), "affine": np.diag([1, -1, 1, 1])}
    volume = make_patchwork(3, 0, (8, 30, 30))[0]
    image = driver.segment_image(volume, units="um", axis_labels=("z", "y", "x"), **geometry)
    preview = driver.preview
    assert np.array_equal(preview.data, nb.segment(volume, spacing=(5, 0.5, 0.5)).labels())
    assert (preview.units, preview.axis_labels) == (image.units, image.axis_labels)
    image.translate = (4, 5, 6)
    assert preview.data_to_world((3, 4, 5)) == image.data_to_world((3, 4, 5))


@pytest.mark.parametrize(
    ("shape", "rgb", "axes"),
    [((32, 32, 3), True, "YX"), ((32, 32, 4), True, "YX"), ((32, 32, 3), False, "YXC"),
     ((3, 32, 32), False, "CYX"), ((1, 1, 32, 32), False, "TZYX"), ((2, 5, 32, 32), False, "CZYX"),
     ((7, 2, 32, 32), False, "ZCYX")],
)  # fmt: skip
def test_any_layout_segments_accepts_and_repeats_in_python(driver, rng, shape, rgb, axes):
    driver.session.segmenter.set_recipe(nb.Recipe.preset("regions").replace(level=0.02))
    driver.segment_image(rng.random(shape), count=5, rgb=rgb)
    assert driver.document.source.axes == axes
    driver.session.commands.accept_preview()
    assert driver.session.commands.get_basin_map().origin.tolist() == [0, 0, 0]
    variables = {"viewer": driver.viewer}
    exec(generate_script(driver.document, driver.viewer.dims.point), variables)
    assert np.array_equal(variables["labels"].squeeze(), driver.annotation.data.squeeze())


def test_warnings_of_a_job_reach_the_user(driver):
    driver.segment_image(np.where(np.eye(96), np.nan, IMAGE))
    assert "96 pixels are NaN" in driver.messages


def is_rendered_as_html(text):
    return QLabel(text).sizeHint() != QLabel(text, textFormat=Qt.TextFormat.PlainText).sizeHint()


@pytest.mark.parametrize("name", ["<b>a", "<img src=x>", "a&lt;b", "<!DOCTYPE html>"])
def test_file_names_in_notifications_stay_text(driver, name):
    assert is_rendered_as_html(name)
    assert not is_rendered_as_html(disable_markup(name))
    run_command(driver.session.restorer.open_workspace, Path(f"{name}.basins"))
    assert disable_markup(name) in driver.messages
