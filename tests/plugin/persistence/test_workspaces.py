import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from fuzzing import rewrite_member
from napari.layers import Layer
from phantoms import make_blobs, make_patchwork
from qtpy.QtCore import QTimer

import napari_basins as nb
from napari_basins.cli import main
from napari_basins.plugin.contributions.reader import read_layers
from napari_basins.plugin.contributions.writer import save_labels

IMAGE = make_patchwork(4, 0, (96, 96))[0]
RELEASED_DIRECTORY = Path(__file__).parents[2] / "released/version_1"


def open_image(driver, path, image=IMAGE):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, image)
    return driver.viewer.open(path, plugin="napari")[0]


def annotate_image(driver):
    driver.run_segmentation(count=3)
    driver.session.commands.accept_preview()
    driver.annotation.paint((5, 5), 9)
    driver.tracked.set_name(9, "mine")
    return driver.annotation.data.copy()


@pytest.fixture
def saved(driver, tmp_path):
    """The path, annotation and preview of a workspace. The viewer is empty again."""
    open_image(driver, tmp_path / "a.tif").scale = (2, 3)
    labels = annotate_image(driver)
    preview = driver.preview.data.copy()
    driver.save_workspace(tmp_path / "a.basins")
    driver.close_layers()
    return tmp_path / "a.basins", labels, preview


def test_workspace_resumes_through_napari_menus(gui, tmp_path, autosave_directory):
    open_image(gui, tmp_path / "a.tif").scale = (2, 3)
    labels = annotate_image(gui)
    preview = gui.preview.data.copy()
    gui.document.intensity_range = (10, 90)
    gui.viewer.layers.save(str(tmp_path / "a.basins"), plugin="napari-basins")
    gui.close_layers()
    assert nb.open_workspace(tmp_path / "a.basins").layers[0].pixels is None
    assert not list(autosave_directory.glob("*"))
    gui.viewer.open(tmp_path / "a.basins", plugin="napari-basins")
    gui.wait_for_jobs()
    assert np.array_equal(gui.annotation.data, labels)
    assert np.array_equal(gui.preview.data, preview)
    assert (gui["count"].value(), *gui.annotation.scale) == (3, 2, 3)
    assert gui.tracked.names == {9: "mine"}
    assert gui.document.intensity_range == (10, 90)
    assert not gui.document.is_modified


@pytest.mark.parametrize("name", sorted(p.stem for p in RELEASED_DIRECTORY.glob("*.basins")))
def test_released_workspace_opens_whole_and_saves_again(driver, name, tmp_path):
    path = shutil.copytree(RELEASED_DIRECTORY, tmp_path / "copy") / f"{name}.basins"
    with np.load(path.with_suffix(".npz")) as arrays:
        expected = dict(arrays)
    for _ in range(2):
        driver.open_workspace(path)
        assert np.array_equal(driver.annotation.data, expected["annotation"])
        assert np.array_equal(driver.preview.data, expected["cut"])
        assert (driver.tracked.names, driver.tracked.locked) == ({40: "=painted é"}, {1})
        if "seeds" in expected:
            assert np.array_equal(driver.document.seeds.data, expected["seeds"])
        model = nb.load_model(path)
        driver.save_workspace(path)
        assert repr(nb.load_model(path).classifier) == repr(model.classifier)
        driver.close_layers()
    assert driver.messages == f"Saved {name}.basins. Saved {name}.basins."


def test_save_keeps_every_labels_layer_of_its_image_only(driver, tmp_path):
    driver.segment_image(IMAGE, name="other")
    driver.session.commands.accept_preview()
    driver.segment_image(IMAGE, count=2)
    driver.session.commands.accept_preview()
    driver.tracked.set_name(1, "first")
    driver.session.commands.create_layer()
    driver.viewer.add_labels(np.eye(96, dtype=int), name="drawn")
    driver.session.seeds.start_painting()
    driver.document.seeds.paint((5, 5), 2)
    expected = {layer.name: layer.data.copy() for layer in driver.document.labels}
    driver.save_workspace(tmp_path / "a.basins")
    driver.close_layers()
    driver.open_workspace(tmp_path / "a.basins")
    assert len(expected) == 4
    np.testing.assert_equal({each.name: each.data for each in driver.document.labels}, expected)
    assert driver.document.labels[driver.viewer.layers["a labels"]].names == {1: "first"}
    assert (driver.annotation.name, driver.document.seeds.name) == ("a labels [1]", "a seeds")


def test_workspace_without_its_image_saves_whole_with_the_new_work(driver, saved):
    path, labels, preview = saved
    path.with_suffix(".tif").unlink()
    driver.open_workspace(path)
    assert "has moved" in driver.messages
    assert np.array_equal(driver.annotation.data, labels)
    driver.annotation.paint((50, 50), 11)
    driver.viewer.add_labels(np.eye(96, dtype=int))
    driver.save_workspace(path)
    tifffile.imwrite(path.with_suffix(".tif"), IMAGE)
    workspace = nb.open_workspace(path)
    assert (workspace.annotation[50, 50], len(workspace.layers)) == (11, 3)
    assert np.array_equal(workspace.image(), IMAGE)
    assert np.array_equal(workspace.grouping.labels(3), preview)


def test_opening_the_moved_image_resumes_its_workspace(driver, saved, tmp_path):
    path, labels, preview = saved
    path.with_suffix(".tif").unlink()
    driver.open_workspace(path)
    open_image(driver, tmp_path / "moved/b.tif")
    driver.wait_for_jobs()
    assert np.array_equal(driver.annotation.data, labels)
    assert np.array_equal(driver.preview.data, preview)
    assert driver.document.source.image.scale.tolist() == [2, 3]
    driver.run_segmentation(count=4)
    driver.save_workspace(path)
    workspace = nb.open_workspace(path)
    assert (workspace.count, workspace.names) == (4, {9: "mine"})
    assert np.array_equal(workspace.image(), IMAGE)


def test_labels_save_whole_and_unmirrored_after_their_image_is_closed(driver, tmp_path):
    affine = np.array([[0, 0.6, -1.6, 5], [1, 0, 0, -9], [0, 0.8, 1.2, 2], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(make_blobs((30, 32, 34))[0], affine), tmp_path / "a.nii.gz")
    image = driver.viewer.add_layer(Layer.create(*read_layers(str(tmp_path / "a.nii.gz"))[0]))
    driver.run_segmentation()
    driver.session.commands.accept_preview()
    layer = driver.annotation
    driver.viewer.layers.remove(image)
    save_labels(str(tmp_path / "labels.nii.gz"), layer)
    written = nibabel.load(tmp_path / "labels.nii.gz")
    assert np.allclose(written.affine, affine, atol=1e-5)
    assert np.array_equal(written.get_fdata().T, layer.data)
    driver.save_workspace(tmp_path / "a.basins")
    workspace = nb.open_workspace(tmp_path / "a.basins")
    assert np.array_equal(workspace.image(), image.data)
    assert np.array_equal(workspace.grouping.labels(workspace.count), layer.data)


def test_reopened_workspace_keeps_its_fitted_parameters(driver, tmp_path):
    path = tmp_path / "a.basins"
    open_image(driver, tmp_path / "a.tif", make_blobs()[0])
    driver.session.segmenter.set_recipe(nb.Recipe.preset("nuclei"))
    driver.run_segmentation()
    driver.save_workspace(path)
    fitted = nb.load_model(path).fitted
    driver.close_layers()
    driver.open_workspace(path)
    driver.save_workspace(path)
    assert fitted.grouping is not None
    assert repr(nb.load_model(path).fitted) == repr(fitted)
    options = [f"--like={path}", "--chunk=64", f"--out={tmp_path}/results"]
    assert main(["segment", str(tmp_path / "a.tif"), *options]) == 0
    labels = np.asarray(nb.read(next(tmp_path.glob("results/a_labels*"))).data)
    assert ((labels > 0) == (driver.preview.data > 0)).mean() > 0.995


def test_seed_stroke_is_autosaved_and_offered_back_after_a_crash(gui, tmp_path, autosave_directory):
    open_image(gui, tmp_path / "Jane Doe/scan.tif")
    labels = annotate_image(gui)
    gui.session.seeds.start_painting()
    gui.save_workspace(tmp_path / "a.basins")
    gui.document.seeds.paint((20, 20), 2)
    gui.session.saver.findChild(QTimer).setInterval(1)
    gui.qtbot.waitUntil(lambda: any(autosave_directory.glob("*.basins")))
    gui.wait_for_jobs()
    (path,) = autosave_directory.iterdir()
    assert not gui["restore"].isVisible()
    assert path.name.startswith(f"autosave.{os.getpid()}.")
    gui.close_layers()
    assert gui["restore"].isVisible()
    assert gui["recovery"].text().endswith("scan")
    path.rename(autosave_directory / "autosave.4999999.0.basins")  # of a process that has ended
    gui.session.saver.recovery_changed.emit()
    gui.click_button("restore")
    assert np.array_equal(gui.annotation.data, labels)
    assert gui.document.seeds.data[20, 20] == 2
    assert np.array_equal(gui.document.source.image.data, IMAGE)
    assert not gui["restore"].isVisible()


def test_workspace_names_no_parent_directory_and_keeps_its_mode(driver, tmp_path):
    path = tmp_path / "Jane Doe/a.basins"
    open_image(driver, path.with_suffix(".tif"))
    annotate_image(driver)
    path.touch(0o600)
    mode = path.stat().st_mode
    driver.save_workspace(path)
    text = zipfile.Path(path, "workspace.json").read_text()
    assert "Jane Doe" not in text
    assert tmp_path.name not in text
    assert path.stat().st_mode == mode


def test_failed_save_leaves_the_work_in_an_autosave(driver, tmp_path, autosave_directory):
    driver.viewer.add_image(IMAGE)
    labels = annotate_image(driver)
    driver.save_workspace(tmp_path / "missing/a.basins")
    assert driver.document.is_modified
    assert np.array_equal(nb.open_workspace(next(autosave_directory.iterdir())).annotation, labels)


def test_failed_autosave_is_repeated_at_exit(driver, autosave_directory):
    driver.viewer.add_image(IMAGE)
    labels = annotate_image(driver)
    autosave_directory.touch()  # a file cannot hold the autosaves
    driver.session.saver.finish_writing()
    autosave_directory.unlink()
    driver.session.shut_down()
    assert np.array_equal(nb.open_workspace(next(autosave_directory.iterdir())).annotation, labels)


@pytest.mark.parametrize(
    "damage",
    [
        lambda index: index["layers"][1].update(names=[]),
        lambda index: index["view"].update(crop=5),
        lambda index: index["view"].update(level=3),
        lambda index: index["layers"][1]["settings"].update(scale=[1, 2, 3]),
        lambda index: index["layers"][1]["settings"].update(blending="none"),
    ],
)
def test_damaged_workspace_adds_no_layer(driver, saved, damage):
    def damage_index(text):
        damage(index := json.loads(text))
        return json.dumps(index)

    rewrite_member(saved[0], "workspace.json", damage_index)
    with pytest.raises(ValueError, match=r"a\.basins is .*damaged"):
        driver.open_workspace(saved[0])
    assert not driver.viewer.layers


def test_save_finishes_although_the_process_exits_at_once(tmp_path):
    script = """
import pathlib, sys, time, numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import QCoreApplication
from napari_basins.plugin.jobs.runner import Job
from napari_basins.plugin.session import WARM_UP, Session

application = QCoreApplication([])
WARM_UP.schedule = lambda call_when_idle: None
viewer = ViewerModel()
session = Session.get(viewer)
viewer.add_labels(np.eye(8, dtype=int))
session.saver.runner.submit(Job(lambda: time.sleep(0.5)))
session.saver.save_document(session.documents.active, pathlib.Path(sys.argv[1]))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.basins"], check=True)
    assert np.array_equal(nb.open_workspace(tmp_path / "a.basins").annotation, np.eye(8))
