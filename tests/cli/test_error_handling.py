"""Failed writes and mistaken arguments."""

import errno
from pathlib import Path

import numpy as np
import tifffile
from command_line import draw_disks, render_labels, write_image

import napari_basins as nb
from napari_basins.batch.manifest import Manifest


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def read_visible_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


def test_a_failed_manifest_write_keeps_the_previous_outputs_and_recipe(run, monkeypatch):
    write_image("a.tif")
    assert run("segment a.tif --out out --count 3 --overlay")[0] == 0
    expected = read_visible_files("out")
    with monkeypatch.context() as patch:
        patch.setattr(Manifest, "_append_record", raise_disk_full)
        status, output = run("segment a.tif --out out --recipe regions --overwrite")
    assert status == 1
    assert "No space left on device: 'out'" in output
    assert read_visible_files("out") == expected
    assert "1 skipped" in run("segment a.tif --out out --count 3 --overlay")[1]


def test_a_failed_demo_write_leaves_no_truncated_image(run, monkeypatch):
    def write_truncated_file(path, _):
        path.write_bytes(b"II")
        raise_disk_full()

    monkeypatch.setattr(tifffile, "imwrite", write_truncated_file)
    assert run("demo --out out --no-window")[0] == 2
    assert read_visible_files("out") == {}


def test_an_image_is_rejected_as_a_model(run):
    write_image("a.tif")
    status, output = run("segment a.tif --like a.tif --out out")
    assert status == 2
    assert "a.tif is an image, not a recipe" in output


def test_the_count_of_a_taught_model_is_not_its_largest_label(run):
    disks = draw_disks([(20, 20), (40, 70)])
    image = write_image("a.tif", render_labels(disks))
    strokes = np.zeros(image.shape, int)
    strokes[18:23] = np.where(disks[18:23], 300, 7)
    nb.fit_model(image, strokes).save("a.basins-model")
    assert "a.tif: count 2\n" in run("segment a.tif --like a.basins-model --out out")[1]


def test_names_are_rejected_for_objects(run):
    write_image("a.tif", render_labels(draw_disks([(20, 20), (40, 70)])))
    status, output = run("fit a.tif --recipe nuclei --names 1=A --out a.basins-model")
    assert status == 2
    assert "the model finds objects" in output
