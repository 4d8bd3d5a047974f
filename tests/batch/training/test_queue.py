from pathlib import Path

import numpy as np
import pytest
import tifffile
from command_line import list_names, write_image

from napari_basins.batch.training.queue import AnnotationQueue

LABELS = np.tri(64, dtype=np.uint8) * 7


@pytest.fixture(autouse=True)
def write_inputs(run):
    for seed, name in enumerate("bcde"):
        write_image(f"in/{name}.tif", seed=seed)


def open_queue(directory="notes"):
    return AnnotationQueue([Path("in")], Path(directory))


@pytest.mark.parametrize("directory", ["notes", "in", "in/notes"])
def test_a_new_queue_resumes_after_images_were_added(directory):
    queue = open_queue(directory)
    queue.save_annotation(0, queue.read_image(0), LABELS)
    queue.set_status(1, "skipped")
    queue.save_annotation(2, queue.read_image(2), LABELS.T, "pending")
    write_image("in/more/b.tif", seed=9)

    queue = open_queue(directory)
    assert dict(zip(queue.names, map(queue.get_status, range(5)), strict=True)) == {
        "b": "done",
        "c": "skipped",
        **dict.fromkeys(["d", "e", "more_b"], "pending"),
    }
    index = queue.find_next_pending()
    np.testing.assert_array_equal(
        queue.read_annotation(index, queue.read_image(index)).data, LABELS.T
    )
    assert queue.read_annotation(1, queue.read_image(1)) is None
    (done,) = queue.list_done_images()
    np.testing.assert_array_equal(tifffile.imread(done.label_path), LABELS)


def test_the_next_pending_image_wraps_around_until_none_is_left():
    queue = open_queue()
    queue.set_status(0, "skipped")
    assert [queue.find_next_pending(index) for index in range(4)] == [1, 2, 3, 1]
    queue.set_status(1, "skipped")
    queue.set_status(2, "skipped")
    assert (queue.find_next_pending(3), queue.find_next_pending()) == (None, 3)
    assert queue.count_statuses() == {"skipped": 3, "pending": 1}
    with pytest.raises(ValueError, match="no saved annotation"):
        queue.set_status(3, "done")


def test_corrections_of_a_batch_survive_its_rerun_and_only_they_are_exported(run):
    run("segment in --out notes --count 2")
    queue = open_queue()
    image = queue.read_image(1)
    assert queue.read_annotation(1, image).data.max() == 2
    queue.save_annotation(1, image, LABELS)
    run("segment in --out notes --count 2")
    np.testing.assert_array_equal(tifffile.imread("notes/c_labels.tif"), LABELS)
    run("export in --labels notes --format stardist --out set")
    assert list_names("set/masks", "*") == ["c.tif"]
