"""NRRD and MetaImage headers, and Slicer's segmentations."""

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import slicerio

import napari_basins as nb
from napari_basins.io.discovery import list_source_files
from napari_basins.io.image_file import ImageFile

VOLUME = np.random.default_rng(0).integers(0, 3, (4, 5, 6), np.uint8)
SPACE = {"space": "RAS", "space directions": np.diag([0.25, 0.5, 2]), "space origin": [1, 2, 3]}


def test_space_and_units_are_applied(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), VOLUME.T, SPACE | {"space units": ["um", "um", "mm"]})
    image = nb.read(tmp_path / "a.nrrd")
    assert (image.spacing, image.unit) == ((2000, 0.5, 0.25), "µm")
    np.testing.assert_allclose(image.geometry.affine @ (4, 0, 0, 1), (-2, -2, 3000, 1))


@pytest.mark.parametrize(
    "header",
    [
        {"kinds": ["RGB-color", "domain", "domain"]},
        {"kinds": ["domain", "domain", "list"], "spacings": [2, 3, np.nan]},
        {"spacings": [2, 3, 4], "encoding": "ascii"},
        SPACE | {"space": "left-anterior-superior"},
    ],
)
def test_layout_and_spacing_match_simpleitk(tmp_path, header):
    nrrd.write(str(tmp_path / "a.nrrd"), VOLUME[..., :3].T.astype(">i2"), dict(header))
    expected = sitk.ReadImage(tmp_path / "a.nrrd")
    image = nb.read(tmp_path / "a.nrrd")
    np.testing.assert_array_equal(image.data, sitk.GetArrayFromImage(expected), strict=True)
    assert image.spacing == expected.GetSpacing()[::-1]


@pytest.mark.parametrize("data_file", ["LIST\np1\np2\np3\np4", "p%d 1 4 1"])
@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nhdr", "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 6 5 4\nencoding: raw\ndata file: "),
        ("a.mhd", "NDims = 3\nDimSize = 6 5 4\nElementType = MET_UCHAR\nElementDataFile = "),
    ],
    ids=["nrrd", "metaimage"],
)
def test_detached_data_files(tmp_path, name, header, data_file):
    (tmp_path / name).write_text(f"{header}{data_file}\n")
    for number, pixels in enumerate(VOLUME, 1):
        pixels.tofile(tmp_path / f"p{number}")
    np.testing.assert_array_equal(nb.read(tmp_path / name).data, VOLUME)
    assert sorted(list_source_files([tmp_path / name])) == sorted(tmp_path.iterdir())
    (tmp_path / "p3").unlink()
    with pytest.raises(ValueError, match="p3 is missing"):
        nb.read(tmp_path / name)


def test_slicerio_reads_names_and_colors(tmp_path):
    path = tmp_path / "a.seg.nrrd"
    image = ImageFile.from_array(VOLUME * 4, "ZYX", (2, 1, 1), "mm")
    nb.write_labels(path, image.data, image, {4: "liver", 8: "tumor"}, {8: (1, 0.5, 0)})
    segmentation = slicerio.read_segmentation(str(path))
    np.testing.assert_array_equal(segmentation["voxels"].T, image.data)
    segments = segmentation["segments"]
    assert [(s["labelValue"], s["name"]) for s in segments] == [(4, "liver"), (8, "tumor")]
    assert segments[1]["color"] == [1, 0.5, 0]


def test_names_stay_text(tmp_path):
    names = {1: "Läsion := 1\nencoding: raw", 2: "C:\\new"}
    path = tmp_path / "a.seg.nrrd"
    nb.write_labels(path, VOLUME[0], ImageFile.from_array(VOLUME[0], "YX"), names)
    assert nb.read(path).label_names == names
    written = sitk.ReadImage(path)
    assert (written.GetDimension(), written.GetMetaData("Segment0_Name")) == (3, names[1])


def test_layers_of_overlapping_segments_are_merged(tmp_path):
    layers = np.stack([VOLUME, VOLUME == 2])
    header = SPACE | {
        "space directions": np.vstack([np.full(3, np.nan), SPACE["space directions"]]),
        "kinds": ["list", "domain", "domain", "domain"],
    }
    for index, (layer, value) in enumerate([(0, 1), (0, 2), (1, 1)]):
        segment = {"ID": index, "Name": "abc"[index], "Layer": layer, "LabelValue": value}
        header |= {f"Segment{index}_{key}": item for key, item in segment.items()}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers.transpose(0, 3, 2, 1), header)
    with pytest.warns(UserWarning, match=f"overlap in {(VOLUME == 2).sum()} voxels"):
        image = nb.read(tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(image.data, np.take([0, 1, 3], VOLUME))
    assert (image.axes, image.label_names) == ("ZYX", {1: "a", 2: "b", 3: "c"})
