import numpy as np
import pytest
from phantoms import make_patchwork
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QMessageBox

import napari_basins as nb
from napari_basins.core.annotation.cleanup import merge_labels
from napari_basins.core.features import dinov2
from napari_basins.plugin.editing.commands import AcceptMode
from napari_basins.plugin.jobs import downloads

IMAGE, TRUTH = make_patchwork(4, 0, (96, 96))
CLASSES = TRUTH % 3 + 1
IS_STROKE = np.indices(IMAGE.shape)[0] % 16 == 8


def paint_class(driver, label, classes=CLASSES, frame=()):
    driver.session.teacher.paint_class(label)
    indices = np.nonzero(IS_STROKE & (classes == label))
    frame_indices = [np.full_like(indices[0], index) for index in frame]
    driver.document.seeds.data_setitem((*frame_indices, *indices), label)
    driver.wait_for_jobs()


def test_preview_follows_strokes_and_their_undo(driver):
    driver.session.segmenter.set_recipe(nb.Recipe.preset("nuclei"))
    driver.viewer.add_image(IMAGE)
    paint_class(driver, 1)
    assert driver.document.recipe.finds_classes
    assert driver.document.model is None
    assert not driver.preview.visible
    paint_class(driver, 2)
    two_classes = driver.preview.data.copy()
    assert np.unique(two_classes).tolist() == [1, 2]
    paint_class(driver, 3)
    model = nb.fit_model(IMAGE, CLASSES * IS_STROKE, "classes")
    assert np.array_equal(driver.preview.data, nb.segment(IMAGE, model).labels())
    assert (driver.preview.data == CLASSES).mean() > 0.95
    driver.document.seeds.undo()
    driver.wait_for_jobs()
    assert np.array_equal(driver.preview.data, two_classes)
    driver.session.segmenter.change_parameters(level=0.05)
    driver.wait_for_jobs()
    assert (driver.document.model.recipe.level, driver.preview.data.max()) == (0.05, 2)
    driver.session.teacher.set_live(False)
    driver.wait_for_jobs()
    assert np.array_equal(driver.preview.data, nb.segment(IMAGE, nb.Recipe(level=0.05)).labels())
    assert not driver.messages


def test_taught_classes_survive_a_workspace_with_their_merges(driver, tmp_path):
    path = tmp_path / "a.basins"
    driver.viewer.add_image(IMAGE)
    for label in (1, 2, 3):
        paint_class(driver, label)
    driver.session.commands.accept_preview()
    assert driver.annotation.data.max() == 3
    driver.session.commands.perform_edit(lambda editor: merge_labels(editor, 3, 1))
    labels = driver.annotation.data.copy()
    for _ in range(2):
        driver.save_workspace(path)
        assert np.array_equal(nb.segment(IMAGE, path).labels(), labels)
        driver.close_layers()
        driver.open_workspace(path)
    assert np.array_equal(driver.document.seeds.data, CLASSES * IS_STROKE)


def test_strokes_of_other_images_and_frames_are_learned(driver):
    teacher = driver.session.teacher
    driver.viewer.add_image(IMAGE)
    paint_class(driver, 1)
    paint_class(driver, 2)
    driver.viewer.add_image(np.stack([IMAGE.T, IMAGE[::-1]]), axis_labels=list("tyx"))
    driver.viewer.dims.set_point(0, 0)
    paint_class(driver, 3, CLASSES.T, frame=[0])
    assert (driver.preview.data[0] == CLASSES.T).mean() > 0.95
    driver.viewer.dims.set_point(0, 1)
    paint_class(driver, 1, CLASSES[::-1], frame=[1])
    assert (driver.preview.data[0] == CLASSES[::-1]).mean() > 0.95
    teacher.set_uses_other_images(False)
    driver.wait_for_jobs()
    assert np.unique(driver.preview.data).tolist() == [1, 3]


def test_strokes_outlast_seeds_and_a_workspace(driver, tmp_path):
    driver.viewer.add_image(IMAGE)
    paint_class(driver, 1)
    paint_class(driver, 2)
    driver.session.seeds.start_painting()
    driver.document.seeds.paint((5, 5), 2)
    driver.session.seeds.clear_seeds("grow")
    driver.save_workspace(tmp_path / "a.basins")
    driver.close_layers()
    driver.open_workspace(tmp_path / "a.basins")
    assert driver.annotation is None
    paint_class(driver, 3)
    assert np.array_equal(driver.document.seeds.data, CLASSES * IS_STROKE)
    assert (driver.preview.data == CLASSES).mean() > 0.95


def test_strokes_of_an_earlier_crop_are_learned(driver):
    classes = np.repeat([1, 2], 48) * np.ones((96, 1), int)
    driver.viewer.add_image(np.random.default_rng(0).normal(50 * classes, 4))
    for label, corners in ((1, [(0, 0), (47, 95)]), (2, [(48, 0), (95, 95)])):
        driver.document.set_source(driver.document.source.with_crop(corners))
        driver.session.teacher.paint_class(label)
        driver.document.seeds.paint((20, 48 * label - 24), label)
        driver.wait_for_jobs()
    assert np.unique(driver.preview.data).tolist() == [1, 2]


def test_taught_classes_keep_their_values_among_existing_labels(driver):
    driver.viewer.add_image(IMAGE)
    for label in (1, 2, 3):
        paint_class(driver, label)
    commands = driver.session.commands
    commands.create_layer()
    driver.annotation.paint((5, 5), 2)
    expected = np.where(driver.annotation.data, 2, driver.preview.data)
    commands.accept_mode = AcceptMode.FILL
    commands.accept_preview()
    assert np.array_equal(driver.annotation.data, expected)


def test_uncertainty_is_highest_on_the_class_without_strokes(driver):
    classes = np.repeat([1, 2, 3], 32) * np.ones((96, 1), int)
    driver.viewer.add_image(np.random.default_rng(0).normal(50 * classes, 4), name="a")
    driver.session.teacher.set_shows_uncertainty(True)
    paint_class(driver, 1, classes)
    paint_class(driver, 3, classes)
    uncertainty = driver.viewer.layers["a uncertainty"].data
    means = [uncertainty[classes == label].mean() for label in (1, 2, 3)]
    assert means[1] > max(means[0], means[2])
    driver.session.teacher.set_shows_uncertainty(False)
    assert "a uncertainty" not in driver.viewer.layers


def answer_dialog(text):
    def click_button():
        dialog = QApplication.activeModalWidget()
        assert isinstance(dialog, QMessageBox)
        next(button for button in dialog.buttons() if text in button.text()).click()

    QTimer.singleShot(0, click_button)


def test_nothing_is_downloaded_without_consent(driver, monkeypatch):
    monkeypatch.setattr(dinov2, "needs_download", lambda: True)
    monkeypatch.setattr(downloads, "_approved_repositories", set())
    segmenter = driver.session.segmenter
    for command in (
        driver.session.teacher.set_features,
        lambda f: segmenter.change_parameters(features=f),
    ):
        answer_dialog("Cancel")
        with pytest.raises(ValueError, match="not downloaded"):
            command("dinov2")
    assert driver.document.recipe.features == "basic"
    answer_dialog("Download")
    segmenter.change_parameters(features="dinov2")
    assert driver.document.recipe.features == "dinov2"
    downloads.confirm_download(driver.document.recipe)  # a second dialog would block


def test_real_network_teaches_in_a_real_viewer(gui, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr(downloads, "_approved_repositories", {dinov2.REPOSITORY})
    gui.viewer.add_image(IMAGE)
    gui.choose_option("teaching_features", "DINOv2")
    for label in (1, 2, 3):
        paint_class(gui, label)
    assert gui.document.model.recipe.features == "dinov2"
    assert np.array_equal(gui.preview.data, nb.segment(IMAGE, gui.document.model).labels())
    assert (gui.preview.data == CLASSES).mean() > 0.8
