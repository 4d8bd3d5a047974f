import io
import json
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import roifile
import tifffile
from command_line import (
    assert_table_matches_labels,
    draw_disks,
    list_names,
    read_rows,
    render_labels,
    write_image,
)

import napari_basins as nb
from napari_basins.io.recipes import load_recipe


def test_outputs_equal_those_of_the_api(run):
    image = write_image("a.tif")
    status, _ = run("segment a.tif --out out --count 4 --table --overlay --curve --geojson --roi")
    assert status == 0
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif"), nb.segment(image).labels(4))
    assert load_recipe("out/recipe.toml") == nb.Recipe.preset("classes")
    assert_table_matches_labels("out/a")
    assert nb.read("out/a_overlay.png").data.shape == (64, 64, 3)
    assert nb.read("out/a_curve.png").axes == "YXS"
    assert len(json.loads(Path("out/a_objects.geojson").read_text())["features"]) == 4
    assert len(roifile.roiread("out/a_rois.zip")) >= 4


def test_a_clamped_count_is_reported(run):
    write_image("a.tif")
    assert "clamped from 99999" in run("segment a.tif --out out --count 99999")[1]


def test_guessed_axes_are_reported_and_can_be_overridden(run, rng):
    write_image("a.tif", rng.random((6, 20, 20)))
    assert "taken as ZYX" in run("segment a.tif --out out")[1]
    assert "taken as" not in run("segment a.tif --out other --axes cyx")[1]
    assert tifffile.imread("other/a_labels.tif").shape == (20, 20)


@pytest.mark.parametrize("options", ["", "--chunk 16"])
def test_spacing_reaches_the_label_file_and_the_table(run, options):
    volume = render_labels(np.stack([draw_disks([(12, 12)], (24, 32))] * 6))
    nibabel.Nifti1Image(volume.T, np.eye(4)).to_filename("a.nii")
    assert run(f"segment a.nii --out out --count 2 --table --spacing 2 .5 .25 {options}")[0] == 0
    assert nibabel.load("out/a_labels.nii.gz").header.get_zooms() == (0.25, 0.5, 2)
    for row in read_rows("out/a_table.csv"):
        assert float(row["area"]) == int(row["pixels"]) / 4


@pytest.mark.parametrize(("channel", "index"), [("0", 0), ("dapi", 1), ("647", 2)])
def test_channels_are_selected_by_index_or_name(run, channel, index):
    truth = np.stack([draw_disks([(row, 20), (row, 70)]) for row in (12, 32, 52)])
    write_image("a.tif", render_labels(truth), "CYX", Channel={"Name": ["GFP", "DAPI", "647"]})
    assert run(f"segment a.tif --out out --recipe nuclei --table --channel {channel}")[0] == 0
    assert nb.compare(tifffile.imread("out/a_labels.tif"), truth[index])["object F1"] == 1
    assert "mean 3" in read_rows("out/a_table.csv")[0]


def test_the_detected_nuclear_channel_is_reported(run):
    truth = np.stack([draw_disks([(row, 20), (row, 70)]) for row in (12, 52)])
    write_image("a.tif", render_labels(truth), "CYX", Channel={"Name": ["GFP", "DAPI"]})
    assert "DAPI" in run("segment a.tif --out out --recipe nuclei")[1]
    assert nb.compare(tifffile.imread("out/a_labels.tif"), truth[1])["object F1"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--like a.basins-model --count 2", "Omit --count"),
        ("--recipe a.basins-model --curve", "Omit --count and --curve"),
        ("--like a.basins-model --recipe nuclei", "Omit --recipe"),
        ("--spacing 0,5 0,5", "--spacing takes"),
        ("--spacing 0 1", "--spacing takes"),
        ("--track", "not classes"),
        ("--relief-channel 1", "needs --relief"),
        ("--positive mean=1", "--table"),
    ],
)
def test_conflicting_options_are_refused_before_any_work(run, options, message):
    nb.segment(write_image("a.tif")).to_model().save("a.basins-model")
    status, output = run(f"segment a.tif --out out {options}")
    assert (status, message in output, Path("out").exists()) == (2, True, False)


def test_a_name_that_stdout_cannot_encode_does_not_end_the_batch(run, monkeypatch):
    write_image("in/5µm.tif")
    write_image("in/b.tif")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run("segment in --out out")[0] == 0
    assert list_names("out", "*.tif") == ["5µm_labels.tif", "b_labels.tif"]


def test_every_sample_file_segments_without_options(data_directory, run):
    assert run(f"segment '{data_directory / 'zoo'}' --out out")[0] == 0
    entries = json.loads((data_directory / "zoo" / "expected.json").read_text())
    assert len(list_names("out", "*_labels.*")) >= len(entries)
