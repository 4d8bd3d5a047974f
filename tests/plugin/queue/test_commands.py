import errno
import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
import tifffile
from command_line import draw_disks, list_names, render_labels, write_image
from phantoms import make_patchwork, make_walls

import napari_basins as nb
from napari_basins.batch.training import queue as queue_module
from napari_basins.plugin.queue.commands import QueueCommands

CENTERS = [(16, 16), (16, 70), (46, 40), (46, 80)]


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, name in enumerate("abcd"):
        write_image(f"in/{name}.tif", render_labels(draw_disks(CENTERS[: index + 1])))


def open_queue(driver, preset="nuclei", directory="in"):
    commands = driver.session.get_service(QueueCommands)
    if preset:
        driver.session.segmenter.set_recipe(nb.Recipe.preset(preset))
    commands.open_directory(Path(directory), Path("notes"))
    driver.wait_for_jobs()
    return commands


def perform(driver, *commands):
    for command in commands:
        command()
        driver.wait_for_jobs()


def list_layers(driver):
    return [layer.name for layer in driver.viewer.layers]


def test_one_key_saves_and_shows_the_next_image_segmented(gui):
    commands = open_queue(gui)
    assert gui.panel.content.sizeHint().height() <= 690  # what napari leaves of 768
    gui.click_button("delete")
    gui.press_key("d")
    gui.wait_for_jobs()
    assert tifffile.imread("notes/a_labels.tif").max() == 1
    assert gui.annotation.data.max() == 2
    gui.drag_mouse(CENTERS[0])  # the tool is still active
    for key in "dsa":
        gui.press_key(key)
        gui.wait_for_jobs()
    assert len(np.unique(tifffile.imread("notes/b_labels.tif"))) == 2
    assert (commands.index, gui["queue_status"].text()) == (2, "2 done, 1 skipped, 1 left. ")
    gui.click_button("queue_close")
    assert (list_layers(gui), gui["queue_done"].isVisible()) == ([], False)


def test_drafts_survive_going_back_and_the_next_session(driver):
    commands = open_queue(driver)
    perform(driver, commands.finish_image)
    driver.annotation.paint((2, 2), 9)
    perform(driver, commands.go_back, commands.close_queue)
    assert open_queue(driver).index == 1
    assert driver.annotation.data[2, 2] == 9
    assert list_layers(driver) == ["b", "b labels"]
    assert driver.session.saver.list_recoverable() == []


def test_left_images_are_released_without_a_garbage_collection(driver):
    commands = open_queue(driver)
    references = []
    gc.disable()
    try:
        for _ in range(3):
            arrays = [driver.document.result.basins, *(each.data for each in driver.viewer.layers)]
            references += map(weakref.ref, arrays)
            perform(driver, commands.finish_image)
        assert [reference() is None for reference in references[:6]] == [True] * 6
    finally:
        gc.enable()
    assert len(list(driver.session.documents)) == 1


def test_undo_and_names_do_not_reach_the_next_image(driver):
    commands = open_queue(driver)
    driver.annotation.paint(CENTERS[0], 9)
    driver.tracked.set_name(9, "mine")
    perform(driver, commands.finish_image)
    driver.annotation.paint((2, 2), 9)
    driver.annotation.undo()
    expected = driver.annotation.data.copy()
    driver.annotation.data[CENTERS[0]] = expected[CENTERS[0]] = 7
    driver.annotation.undo()
    np.testing.assert_array_equal(driver.annotation.data, expected)
    assert driver.tracked.names == {}


def test_each_image_has_its_own_geometry_and_layout(driver):
    pixels = render_labels(draw_disks(CENTERS[:1], (40, 50)))
    write_image("in/a.tif", pixels, "YX", PhysicalSizeX=2, PhysicalSizeY=3)
    write_image("in/b.tif", np.uint16(pixels.T) * 100, "YX", PhysicalSizeX=4, PhysicalSizeY=5)
    write_image("in/c.tif", np.stack([pixels] * 2), "CYX")
    commands = open_queue(driver)
    perform(driver, commands.finish_image)
    image, labels = driver.viewer.layers
    assert (image.scale.tolist(), labels.scale.tolist()) == ([5, 4], [5, 4])
    assert image.contrast_limits[1] > 10_000
    perform(driver, commands.finish_image)
    assert list_layers(driver) == ["c ch1", "c ch2", "c labels"]
    saved = nb.read("notes/b_labels.tif")
    assert (saved.data.shape, saved.spacing) == ((50, 40), (5, 4))


def test_the_labels_on_screen_are_saved_and_a_repeated_key_skips_no_image(driver):
    commands = open_queue(driver)
    perform(driver, lambda: commands.go_to_image(3))
    driver.session.segmenter.set_count(2)
    commands.finish_image()
    commands.finish_image()
    driver.wait_for_jobs()
    assert list_names("notes", "*.tif") == ["d_labels.tif"]
    assert tifffile.imread("notes/d_labels.tif").max() == 2

    driver.annotation.paint((2, 2), 9)
    driver.session.segmenter.set_count(1)
    with pytest.raises(ValueError, match="preview covers"):
        commands.finish_image()


def test_an_image_stays_open_if_saving_fails(driver, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space")

    commands = open_queue(driver)
    driver.annotation.paint((2, 2), 9)
    monkeypatch.setattr(queue_module, "write_labels", fail)
    perform(driver, commands.finish_image)
    assert "No space" in driver.messages
    assert (commands.queue.get_status(0), driver.annotation.data[2, 2]) == ("pending", 9)
    assert driver.document.is_modified


def test_a_damaged_image_is_named_and_can_be_skipped(driver):
    Path("in/b.tif").write_text("not a TIFF")
    commands = open_queue(driver)
    perform(driver, commands.finish_image)
    assert ("b.tif" in commands.error, list_layers(driver)) == (True, [])
    perform(driver, commands.skip_image)
    assert driver.annotation.data.max() == 3


def test_changed_channels_apply_to_the_following_images_and_the_export(driver):
    truth = np.stack([draw_disks(CENTERS[:1]), draw_disks(CENTERS)])
    for name in "ab":
        write_image(f"two/{name}.tif", render_labels(truth), "CYX")
    commands = open_queue(driver, directory="two")
    for channel, count in ((0, 1), (1, 4)):
        driver.session.segmenter.set_recipe(nb.Recipe.preset("nuclei").replace(channels=(channel,)))
        driver.wait_for_jobs()
        perform(driver, commands.finish_image)
        assert driver.document.source.channels[0].name == f"b ch{channel + 1}"
        assert driver.annotation.data.max() == count
    perform(driver, lambda: commands.export_images(Path("set"), "stardist"))
    np.testing.assert_array_equal(tifffile.imread("set/images/b.tif"), render_labels(truth)[1])


def test_classes_keep_their_labels_from_image_to_image(driver):
    for name, levels in (("a", [20, 120, 220]), ("b", [220, 220, 120])):
        write_image(f"gray/{name}.tif", np.kron(np.uint8([levels]), np.ones((30, 30), np.uint8)))
    commands = open_queue(driver, "classes", "gray")
    expected = driver.annotation.data[0, [60, 60, 30]].tolist()
    perform(driver, commands.finish_image)
    assert driver.annotation.data[0, ::30].tolist() == expected
    perform(driver, commands.close_queue)
    open_queue(driver, "classes", "gray")
    assert driver.annotation.data[0, ::30].tolist() == expected


def test_refitting_gives_the_model_of_the_api(driver):
    image = make_walls((96, 96), "dark-walls", 12)
    write_image("walls/a.tif", image)
    write_image("walls/b.tif", image[::-1])
    commands = open_queue(driver, "dark-walls", "walls")
    perform(driver, commands.finish_image, commands.refit_model)
    model = nb.fit_model(image, tifffile.imread("notes/a_labels.tif"), "dark-walls")
    assert driver.document.model.fitted.learned is not None
    np.testing.assert_array_equal(driver.annotation.data, nb.segment(image[::-1], model).labels())


def test_all_frames_of_a_time_series_are_segmented_and_saved(driver):
    truth = np.stack([draw_disks(CENTERS[:count]) for count in (1, 3)])
    write_image("series/a.tif", render_labels(truth), "TYX")
    perform(driver, open_queue(driver, directory="series").finish_image)
    assert tifffile.imread("notes/a_labels.tif").max(axis=(1, 2)).tolist() == [1, 3]


def test_a_preset_that_is_chosen_later_applies_to_the_following_images(driver):
    commands = open_queue(driver, "regions")
    driver.session.segmenter.set_recipe(nb.Recipe.preset("nuclei"))
    driver.wait_for_jobs()
    perform(driver, commands.finish_image)
    assert driver.document.result.recipe == nb.Recipe.preset("nuclei")


def test_a_finished_image_leaves_no_autosave(driver, autosave_directory):
    commands = open_queue(driver)
    driver.annotation.paint((2, 2), 9)
    driver.session.saver.finish_writing()
    assert len(list(autosave_directory.iterdir())) == 1
    perform(driver, commands.finish_image)
    assert list(autosave_directory.iterdir()) == []


def test_quitting_saves_the_draft_in_the_queue(driver, autosave_directory):
    commands = open_queue(driver)
    driver.annotation.paint((2, 2), 9)
    driver.session.shut_down()
    assert tifffile.imread("notes/a_labels.tif")[2, 2] == 9
    assert commands.queue.get_status(0) == "pending"
    assert not list(autosave_directory.glob("*"))


def test_a_queue_resumes_with_its_settings_unless_others_are_chosen(driver):
    commands = open_queue(driver)
    perform(driver, commands.finish_image, commands.close_queue)
    for chosen, expected in (("classes", "nuclei"), ("regions", "regions")):
        open_queue(driver, chosen)
        assert driver.document.result.recipe == nb.Recipe.preset(expected)
        perform(driver, commands.close_queue)
    Path("notes/settings.toml").write_text("not = [toml")
    open_queue(driver)
    assert "settings are not used" in driver.messages
    assert driver.annotation.data.max() == 2


def test_accepting_a_crop_keeps_the_edits_outside_it(driver):
    commands = open_queue(driver)
    driver.annotation.paint((50, 80), 9)
    driver.document.set_source(driver.document.source.with_crop([(0, 0), (32, 40)]))
    driver.run_segmentation()
    perform(driver, driver.session.commands.accept_preview, commands.finish_image)
    labels = tifffile.imread("notes/a_labels.tif")
    assert (labels[50, 80], labels[CENTERS[0]]) == (9, 1)


def test_strokes_on_earlier_images_are_still_learned(driver):
    image, truth = make_patchwork(3, 0, (96, 96))
    for name in "ab":
        write_image(f"gray/{name}.tif", image)
    commands = open_queue(driver, "classes", "gray")
    is_stroke = np.indices(image.shape)[0] % 16 == 8
    for labels in ((1, 2), (3,)):
        for label in labels:
            driver.session.teacher.paint_class(label)
            driver.document.seeds.data_setitem(np.nonzero(is_stroke & (truth == label)), label)
            driver.wait_for_jobs()
        perform(driver, driver.session.commands.accept_preview, commands.finish_image)
    assert (tifffile.imread("notes/b_labels.tif") == truth).mean() > 0.95
