from pathlib import Path

import nibabel
import numpy as np
import pytest
from command_line import draw_disks, list_names, render_labels, write_image

import napari_basins as nb

TRUTH = draw_disks([(16, 16), (16, 70), (46, 40)])
IMAGE = render_labels(TRUTH)


def read_covered_disks(stem):
    (path,) = Path("out").glob(f"{stem}_labels.*")
    labels = np.asarray(nb.read(path).data)
    return (labels[..., [16, 16, 46], [16, 70, 40]] > 0).tolist()


@pytest.mark.parametrize(
    ("map_path", "pattern"),
    [
        ("maps/{}_Probabilities.tif", "maps"),
        ("in/{}_Probabilities.tif", "in"),
        ("in/{}_map [v2].tif", "'{directory}/{name}_map [v2].*'"),
    ],
)
def test_each_image_gets_its_own_map_and_maps_are_not_segmented(run, map_path, pattern):
    for name, label in (("a", 1), ("a2", 3)):
        write_image(f"in/{name}.tif", IMAGE)
        write_image(map_path.format(name), np.float32(label == TRUTH))
    assert run(f"segment in --out out --recipe nuclei --foreground {pattern}")[0] == 0
    assert list_names("out", "*.tif") == ["a2_labels.tif", "a_labels.tif"]
    assert read_covered_disks("a") == [True, False, False]
    assert read_covered_disks("a2") == [False, False, True]


@pytest.mark.parametrize("options", ["", "--chunk 48"])
def test_one_channel_of_a_map_applies_frame_by_frame(run, options):
    write_image("a.tif", np.stack([IMAGE] * 2), "TYX")
    probabilities = np.float32([TRUTH > 1, TRUTH % 2 == 1])
    write_image("map.tif", np.stack([1 - probabilities, probabilities], axis=-1))
    command = f"segment a.tif --out out --recipe nuclei --foreground map.tif {options}"
    assert "--foreground-channel" in run(command)[1]
    assert run(f"{command} --foreground-channel 1")[0] == 0
    assert read_covered_disks("a") == [[False, True, True], [True, False, True]]


def test_a_relief_is_reoriented_and_gives_the_labels_of_the_api(run, rng):
    volume = rng.random((6, 20, 30), np.float32)
    relief = np.zeros_like(volume)
    relief[..., 9] = 1
    nibabel.Nifti1Image(volume.T, np.eye(4)).to_filename("a.nii")
    flipped = nibabel.Nifti1Image(relief.T, np.eye(4)).as_reoriented([[0, -1], [1, 1], [2, 1]])
    flipped.to_filename("map.nii")
    assert run("segment a.nii --out out --recipe dark-walls --relief map.nii --count 2")[0] == 0
    expected = nb.segment(volume, "dark-walls", relief=relief).labels(2)
    np.testing.assert_array_equal(nb.read("out/a_labels.nii.gz").data, expected)


def test_missing_shared_and_changed_maps_are_reported(run):
    write_image("in/a.tif", IMAGE)
    write_image("in/b.tif", IMAGE)
    write_image("maps/a.tif", np.float32(TRUTH > 0))
    command = "segment in --out out --recipe nuclei --foreground"
    assert "to both" in run(f"{command} maps/a.tif")[1]
    status, output = run(f"{command} maps")
    assert (status, "matches no image for 'b'" in output, "1 done" in output) == (1, True, True)
    write_image("maps/a.tif", np.float32(TRUTH > 1))
    assert "a_labels.tif exists" in run(f"{command} maps")[1]
