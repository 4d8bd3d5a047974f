"""Files as layers, and Labels layers as files."""

from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from npe2 import PluginManager
from PIL import Image

import napari_basins as nb
from napari_basins.io.image_file import ImageFile
from napari_basins.plugin.contributions.opening import open_paths
from napari_basins.plugin.contributions.reader import read_layers
from napari_basins.plugin.contributions.writer import save_labels
from napari_basins.plugin.layers.metadata import ORIGIN_KEY

NOISE = np.random.default_rng(0).integers(0, 255, (5, 20, 30), np.uint8)
LABELS = np.pad(np.full((2, 8, 10), 3, np.uint8), ((1, 2), (2, 10), (4, 16)))
CT = np.where(LABELS, 50, -1000).astype(np.int16) + NOISE // 8
CT[0] = 30


def open_layers(path):
    return [Layer.create(*layer_data) for layer_data in read_layers(str(path))]


def write_ct(path, orientation=((0, 1), (1, 1), (2, 1))):
    affine = nibabel.affines.from_matvec(np.diag([0.5, 0.8, 2]), (5, -9, 2))
    nibabel.Nifti1Image(CT.T, affine).as_reoriented(np.array(orientation)).to_filename(path)


@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, -1, 1), (1, -1, -1)])
def test_a_ct_is_shown_radiologically_however_it_is_stored(tmp_path, signs):
    write_ct(tmp_path / "a.nii", list(enumerate(signs)))
    (layer,) = open_layers(tmp_path / "a.nii")
    assert layer.contrast_limits == [-160, 240]
    index = (1, 2, 4)
    x, y, z = nibabel.affines.apply_affine(nibabel.load(tmp_path / "a.nii").affine, index[::-1])
    np.testing.assert_allclose(layer.data_to_world(index), (z, -y, -x), atol=1e-5)


def test_an_mri_keeps_its_contrast(tmp_path):
    nibabel.Nifti1Image(np.int16(NOISE.T), np.eye(4)).to_filename(tmp_path / "a.nii")
    assert "contrast_limits" not in read_layers(str(tmp_path / "a.nii"))[0][1]


def test_an_oblique_segmentation_is_saved_with_its_affine_names_and_colors(tmp_path):
    affine = np.array([[0, 0.6, -1.6, 5], [1, 0, 0, -9], [0, 0.8, 1.2, 2], [0, 0, 0, 1]])
    nibabel.Nifti1Image(CT.T, affine).to_filename(tmp_path / "a.nii")
    image = nb.read(tmp_path / "a.nii")
    nb.write_labels(tmp_path / "a.seg.nrrd", LABELS, image, {3: "liver"}, {3: (1, 0.5, 0)})
    (layer,) = open_layers(tmp_path / "a.seg.nrrd")
    save_labels(str(tmp_path / "b.seg.nrrd"), layer)
    saved = nb.read(tmp_path / "b.seg.nrrd")
    np.testing.assert_array_equal(saved.data, LABELS)
    np.testing.assert_allclose(saved.geometry.affine, image.geometry.affine, atol=1e-5)
    assert saved.label_names == {3: "liver"}
    assert saved.label_colors[3] == pytest.approx((1, 0.5, 0), abs=0.01)


def test_mixed_units_are_converted_on_saving(tmp_path):
    layer = Labels(LABELS, scale=(2, 500, 250), units=("um", "nm", "nm"), axis_labels=(*"zyx",))
    save_labels(str(tmp_path / "a.tif"), layer)
    saved = nb.read(tmp_path / "a.tif")
    assert (saved.spacing, saved.unit) == ((2000, 500, 250), "nm")


@pytest.mark.parametrize(
    ("name", "pixels", "kind"),
    [
        ("a_labels.tif", LABELS, "labels"),
        ("double_label.tif", NOISE, "image"),
        ("a.tif", LABELS, "image"),
    ],
)
def test_a_label_file_is_known_by_name_and_content(tmp_path, name, pixels, kind):
    tifffile.imwrite(tmp_path / name, pixels)
    assert read_layers(str(tmp_path / name))[0][2] == kind


def test_a_directory_of_pngs_is_a_volume_or_else_separate_images(tmp_path):
    for index, pixels in enumerate(NOISE):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    (layer,) = open_layers(tmp_path)
    np.testing.assert_array_equal(layer.data, NOISE)
    Image.fromarray(NOISE[0, :9]).save(tmp_path / "5.png")
    with pytest.warns(UserWarning, match="separate images"):
        assert [layer.name for layer in open_layers(tmp_path)] == list("012345")


def test_a_roi_set_lies_on_its_image(tmp_path):
    write_ct(tmp_path / "a.nii")
    (image,) = open_layers(tmp_path / "a.nii")
    nb.write_labels(tmp_path / "a.zip", LABELS, ImageFile.from_array(LABELS, "ZYX"))
    (layer_data,), _ = open_paths([tmp_path / "a.zip"], image)
    layer = Layer.create(*layer_data)
    np.testing.assert_array_equal(layer.data, LABELS)
    np.testing.assert_allclose(layer.extent.world, image.extent.world)


def test_dicom_without_a_suffix_reaches_the_reader(data_directory, tmp_path):
    (tmp_path / "IM000001").write_bytes((data_directory / "zoo/dicom/CT_small.dcm").read_bytes())
    PluginManager.instance().discover()
    (layer,) = ViewerModel().open(tmp_path / "IM000001", plugin="napari-basins")
    assert layer.data.shape == (128, 128)


def test_the_chooser_opens_another_series(gui, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for index in (0, 2):
            writer.write(
                NOISE[index : index + 2],
                metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}},
            )
    viewer = gui.viewer
    with ThreadPoolExecutor() as executor:  # as the panel's Open button does
        for layer in executor.submit(read_layers, str(tmp_path / "a.ome.tif")).result():
            viewer.add_layer(Layer.create(*layer))
    gui.qtbot.waitUntil(lambda: "Series" in viewer.window.dock_widgets)
    gui.click_button("run")
    gui["series"].setCurrentIndex(1)
    visible = [layer for layer in viewer.layers if layer.visible]
    assert [layer.name for layer in visible] == ["a s1_Image1 DAPI", "a s1_Image1 GFP"]
    np.testing.assert_array_equal(visible[1].data, NOISE[3])
    assert visible[1].metadata[ORIGIN_KEY].series == 1
    gui["series"].setCurrentIndex(0)
    visible_names = [layer.name for layer in viewer.layers if layer.visible]
    assert visible_names == [f"a s0_Image0 {suffix}" for suffix in ("DAPI", "GFP", "preview")]
    assert len(viewer.layers) == 5
    gui.close_layers()
    assert not gui["series"].isVisible()


def test_labels_from_naparis_button_are_saved_on_their_ct(gui, tmp_path):
    write_ct(tmp_path / "a.nii")
    (image,) = gui.viewer.open(tmp_path / "a.nii", plugin="napari-basins")
    assert image.contrast_limits_range == [-1024, 3071]
    layer = Labels(LABELS, scale=image.scale, translate=image.translate, affine=image.affine)
    layer.save(str(tmp_path / "b.nii"), plugin="napari-basins")
    expected_affine = nibabel.load(tmp_path / "a.nii").affine
    np.testing.assert_allclose(nibabel.load(tmp_path / "b.nii").affine, expected_affine, atol=1e-5)
