"""Files that release 0.1.0 wrote: recipe format 1 and workspace format 1. Never regenerate them.

Each workspace was saved from the viewer. The `.npz` file beside it holds the `cut` on screen, the
`annotation`, any `seeds`, and the labels that `segment --like` then gave for its image.
"""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import napari_basins as nb
from napari_basins.cli import main
from napari_basins.io.recipes import load_recipe, serialize_recipe

DIRECTORY = Path(__file__).with_name("version_1")
CLASS_IMAGES = {
    "classes": "rgb.tif",
    "channels": "channels.tif",
    "embedded": "gray.tif",
    "frames": "frames.tif",
    "pyramid_crop": "pyramid.ome.zarr",
    "seeds_alike": "gray.tif",
}
OBJECT_IMAGES = {
    "ncut": "rgb.tif",
    "nuclei": "nuclei.tif",
    "regions": "rgb.tif",
    "seeds_grow": "gray.tif",
    "walls": "walls.tif",
}
IMAGES = CLASS_IMAGES | OBJECT_IMAGES


def load_expected(name):
    with np.load(DIRECTORY / f"{name}.npz") as arrays:
        return dict(arrays)


def assert_is_whole(workspace, name):
    expected = load_expected(name)
    assert (workspace.names, workspace.locked) == ({40: "=painted é"}, {1})
    assert np.array_equal(workspace.annotation, expected["annotation"])
    assert np.array_equal(workspace.seeds, expected.get("seeds"))
    assert np.array_equal(workspace.grouping.labels(workspace.count), expected["cut"].squeeze())
    pixels = np.asarray(nb.read(DIRECTORY / IMAGES[name]).data)
    assert np.array_equal(
        np.asarray(workspace.image()), pixels[0] if name == "channels" else pixels
    )


def run_like(workspace_path, image_path, output_directory, *options):
    arguments = [str(image_path), f"--like={workspace_path}", f"--out={output_directory}"]
    assert main(["segment", *arguments, *options]) == 0
    return np.asarray(nb.read(next(output_directory.glob("*_labels*"))).data)


@pytest.mark.parametrize("name", IMAGES)
def test_workspace_opens_whole_and_survives_another_save(name, tmp_path):
    directory = shutil.copytree(DIRECTORY, tmp_path / "copy")
    workspace = nb.open_workspace(directory / f"{name}.basins")
    assert_is_whole(workspace, name)
    workspace.save(directory / "saved.basins")
    reopened = nb.open_workspace(directory / "saved.basins")
    assert_is_whole(reopened, name)
    assert reopened.recipe == workspace.recipe
    assert nb.load_model(directory / "saved.basins").count == workspace.model.count


@pytest.mark.parametrize("name", CLASS_IMAGES)
def test_like_gives_the_released_classes(name, tmp_path):
    labels = run_like(DIRECTORY / f"{name}.basins", DIRECTORY / IMAGES[name], tmp_path)
    assert np.array_equal(labels, load_expected(name)["like"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, []) for name in OBJECT_IMAGES if name != "ncut"),
        ("nuclei", ["--chunk=40"]),
        ("walls", ["--chunk=40"]),
    ],
)
def test_like_gives_the_released_objects(name, options, tmp_path):
    """Objects are fitted to each image anew, so a better method may move their outlines."""
    labels = run_like(DIRECTORY / f"{name}.basins", DIRECTORY / IMAGES[name], tmp_path, *options)
    assert nb.compare(labels, load_expected(name)["like"], scores=["covering"])["covering"] > 0.85


def test_like_gives_the_released_count_of_ncut(tmp_path):
    labels = run_like(DIRECTORY / "ncut.basins", DIRECTORY / "rgb.tif", tmp_path)
    assert np.array_equal(np.unique(labels), np.unique(load_expected("ncut")["like"]))


@pytest.mark.parametrize("path", sorted(DIRECTORY.glob("*.toml")), ids=lambda path: path.stem)
def test_recipe_keeps_every_value(path):
    stored = tomllib.loads(path.read_text("utf-8"))
    stored["attributes"] = tuple(stored["attributes"])
    del stored["version"]
    assert stored.items() <= serialize_recipe(load_recipe(path)).items()
