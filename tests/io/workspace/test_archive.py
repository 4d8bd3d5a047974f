import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile
from fuzzing import mutate_json, rewrite_member
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import make_blobs

import napari_basins as nb
from napari_basins.core.pipeline.presets import PRESETS
from napari_basins.io.records import Record
from napari_basins.io.workspace import schema
from napari_basins.io.workspace.layers import StoredLayer, find_file_link
from napari_basins.io.workspace.view import View

IMAGE, TRUTH = make_blobs((64, 64))
ROOT = Path(__file__).parents[3]
VERSION_1_PATH = ROOT / "tests/released/version_1/nuclei.basins"


def create_workspace(preset="classes", link=None):
    result = nb.segment(IMAGE, preset)
    layers = [
        StoredLayer("image", "image", {"name": "a"}, None if link else IMAGE, link),
        StoredLayer("annotation", "labels", {"name": "b"}, TRUTH, names={1: "=é"}, locked={2}),
    ]
    return nb.Workspace(result.recipe, layers, result.grouping, 2, result.to_model(2), View("YX"))


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "work/a.basins"
    path.parent.mkdir()
    tifffile.imwrite(path.with_suffix(".tif"), IMAGE)
    create_workspace(link=find_file_link(IMAGE, [path.with_suffix(".tif")])).save(path)
    return path


def update_index(path, **changes):
    rewrite_member(path, "workspace.json", lambda text: json.dumps(json.loads(text) | changes))


@pytest.mark.parametrize("preset", PRESETS)
def test_round_trip(preset, tmp_path):
    saved = create_workspace(preset)
    saved.save(tmp_path / "a.basins")
    opened = nb.open_workspace(tmp_path / "a.basins")
    assert (opened.recipe, opened.view, opened.count) == (saved.recipe, saved.view, 2)
    assert (opened.names, opened.locked) == ({1: "=é"}, {2})
    assert np.array_equal(opened.annotation, TRUTH)
    assert np.array_equal(opened.image(), IMAGE)
    assert opened.grouping.counts == saved.grouping.counts
    assert np.array_equal(opened.grouping.nuclear_counts, saved.grouping.nuclear_counts)
    for count in saved.grouping.counts[:40]:
        assert np.array_equal(opened.grouping.labels(count), saved.grouping.labels(count))


def test_every_stored_key_is_documented():
    section = (ROOT / "docs/formats.md").read_text("utf-8").partition("## Workspaces")[2]
    classes = [each for each in vars(schema).values() if isinstance(each, type(Record))]
    keys = {key for record_class in classes for key in record_class.model_fields}
    assert "finest_lut" in keys
    assert keys <= set(re.findall(r"`(\w+)`", section))


def test_directory_may_move_as_a_whole(path):
    directory = path.parent.rename(path.parent.with_name("elsewhere"))
    assert np.array_equal(nb.open_workspace(directory / path.name).image(), IMAGE)


def test_version_1_finds_its_image_at_the_absolute_path_and_then_drops_that(tmp_path):
    path = Path(shutil.copy(VERSION_1_PATH, tmp_path))
    (tmp_path / "images").mkdir()
    image_path = shutil.copy(VERSION_1_PATH.with_suffix(".tif"), tmp_path / "images")
    layers = json.loads(zipfile.Path(path, "workspace.json").read_text())["layers"]
    update_index(path, layers=[layers[0] | {"files": [image_path]}, *layers[1:]])
    nb.open_workspace(path).save(path)
    assert np.array_equal(nb.open_workspace(path).image(), tifffile.imread(image_path))
    assert tmp_path.name not in zipfile.Path(path, "workspace.json").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [(Path.unlink, "has moved"), (lambda path: tifffile.imwrite(path, -IMAGE), "has changed")],
)
def test_annotation_opens_without_its_image(path, damage, message):
    damage(path.with_suffix(".tif"))
    opened = nb.open_workspace(path)
    assert np.array_equal(opened.annotation, TRUTH)
    with pytest.raises((OSError, ValueError), match=message):
        opened.image()


@pytest.mark.parametrize("fraction", [0, 0.5, 0.99])
def test_truncated_file(path, fraction):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        nb.open_workspace(path)


def test_newer_version(path):
    update_index(path, version=99)
    with pytest.raises(ValueError, match="Update napari-basins"):
        nb.open_workspace(path)


def test_error_names_the_key_of_the_wrong_type(tmp_path):
    path = Path(shutil.copy(VERSION_1_PATH, tmp_path))
    update_index(path, names=[])
    with pytest.raises(ValueError, match=r"nuclei\.basins is .*damaged.*names"):
        nb.open_workspace(path)


@pytest.mark.parametrize("version", [1, 2])
@settings(max_examples=150)
@given(data=st.data())
def test_mutated_index_opens_or_raises_value_error(path, version, data):
    copy = Path(shutil.copy(VERSION_1_PATH if version == 1 else path, path.with_name("b.basins")))
    rewrite_member(
        copy, "workspace.json", lambda text: json.dumps(mutate_json(json.loads(text), data))
    )
    workspace = None
    with suppress(ValueError):
        workspace = nb.open_workspace(copy)
    if workspace and (grouping := workspace.grouping):
        assert grouping.labels(grouping.counts[-1]).shape == grouping.basins.shape


def test_oversized_array_is_refused_before_allocation(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<i4", "fortran_order": False, "shape": (10**7,) * 2}
    )
    rewrite_member(path, "0.npy", lambda _: header.getvalue())
    with pytest.raises(ValueError, match="does not hold"):
        nb.open_workspace(path)


@pytest.mark.parametrize("basins", [np.full((64, 64), 10**9), np.array([print], object)])
def test_invalid_basins_and_pickles_are_refused(path, basins):
    np.save(content := io.BytesIO(), basins)
    rewrite_member(path, "1.npy", lambda _: content.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        nb.open_workspace(path)


def test_process_killed_during_a_save_leaves_the_earlier_file(path):
    script = (
        "import sys, time, numpy as np, napari_basins as nb;"
        "workspace = nb.open_workspace(sys.argv[1]); save = np.save;"
        "np.save = lambda *a, **k: (save(*a, **k), print(flush=True), time.sleep(60));"
        "workspace.save(sys.argv[1])"
    )
    original = path.read_bytes()
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.kill()
    assert path.read_bytes() == original


def test_a_taught_result_with_gaps_in_its_labels_reopens(tmp_path):
    image = np.kron([[10.0, 90.0]], np.ones((32, 32)))
    strokes = np.zeros(image.shape, int)
    strokes[10, [5, 50]] = 7, 300
    result = nb.segment(image, nb.fit_model(image, strokes, "classes"))
    workspace = nb.Workspace(result.recipe, [], grouping=result.grouping, count=result.suggested)
    workspace.save(tmp_path / "a.basins")
    labels = nb.open_workspace(tmp_path / "a.basins").grouping.labels(2)
    assert np.unique(labels).tolist() == [7, 300]
