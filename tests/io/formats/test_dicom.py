"""DICOM series, multi-frame geometry and transfer syntaxes."""

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

import napari_basins as nb
from napari_basins.io.discovery import get_image_name, group_files

VOLUME = np.random.default_rng(0).integers(0, 4000, (5, 6, 8), np.uint16)
AXIAL = [1, 0, 0, 0, 1, 0]


def create_dataset(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def write_dicom(path, pixels, encode=None, syntax=None, **attributes):
    defaults = {"SOPClassUID": uid.CTImageStorage, "SeriesInstanceUID": "2.25.1"}
    dataset = create_dataset(**defaults | {"PixelSpacing": [0.8, 0.5]} | attributes)
    is_color = pixels.shape[-1] == 3
    dataset.set_pixel_data(pixels, "RGB" if is_color else "MONOCHROME2", 8 * pixels.itemsize)
    if encode:
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(encode(pixels))])
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_series(directory, depths, prefix="IM", volume=VOLUME, **attributes):
    attributes = {"ImageOrientationPatient": AXIAL} | attributes
    return [
        write_dicom(
            directory / f"{prefix}{9 - i}", pixels, ImagePositionPatient=[1, 2, z], **attributes
        )
        for i, (pixels, z) in enumerate(zip(volume, depths, strict=False))
    ]


def test_series_are_kept_apart_and_localizers_left_out(tmp_path):
    first = write_series(tmp_path, range(5), "A", SeriesNumber=301)
    second = write_series(tmp_path, range(3), "B", SeriesNumber=7, SeriesInstanceUID="2.25.2")
    write_series(tmp_path, [0], "C", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    assert [series.name for series in nb.list_series(tmp_path)] == ["series301", "series7"]
    np.testing.assert_array_equal(nb.read(tmp_path, "series7").data, VOLUME[:3])
    with pytest.raises(ValueError, match="2 series"):
        nb.read(first + second)
    groups = group_files(sorted(tmp_path.iterdir()))
    assert [set(group) for group in groups] == [set(first), set(second)]
    assert get_image_name(groups[1], 2) == f"{tmp_path.name}_series7"


def test_a_tilted_gantry_gives_a_sheared_affine(tmp_path):
    write_series(tmp_path, range(0, 10, 2), ImageOrientationPatient=[1, 0, 0, 0, 0.96, -0.28])
    image = nb.read(tmp_path)
    expected_point = (1 + 3 * 0.5, 2 + 5 * 0.8 * 0.96, 8 - 5 * 0.8 * 0.28, 1)
    np.testing.assert_allclose(image.geometry.affine @ (3, 5, 4, 1), expected_point)
    assert image.spacing == pytest.approx((2 * 0.96, 0.8, 0.5))


def test_uneven_slices_are_interpolated_at_their_positions(tmp_path):
    depths = np.array([0, 4, 8, 10, 12])
    write_series(tmp_path, depths.tolist(), volume=np.uint16(np.ones(VOLUME.shape).T * depths).T)
    with pytest.warns(UserWarning, match="2 to 4 mm apart"):
        image = nb.read(tmp_path)
    assert image.spacing[0] == 2
    np.testing.assert_allclose(image.data[:, 0, 0], range(0, 13, 2))


@pytest.mark.parametrize("kept_bytes", [200, -170, -20])
def test_a_truncated_slice_is_named(tmp_path, kept_bytes):
    path = write_series(tmp_path, range(5))[0]
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(ValueError, match=f"{path.name}.*truncated"):
        nb.read(tmp_path)


@pytest.mark.parametrize("offsets", [[0, 3, 6, 9, 12], [30, 27, 24, 21, 18]])
def test_rt_dose_frames_follow_their_offsets(tmp_path, offsets):
    plane = {"ImagePositionPatient": [1, 2, 30], "ImageOrientationPatient": AXIAL}
    dose = {"GridFrameOffsetVector": offsets, "DoseGridScaling": 0.5}
    image = nb.read(write_dicom(tmp_path / "a.dcm", VOLUME, **plane, **dose))
    np.testing.assert_array_equal(image.data, VOLUME / 2)
    assert image.axes == "ZYX"
    assert (image.geometry.affine @ (0, 0, 4, 1))[2] == 30 + offsets[4] - offsets[0]


def test_spect_frames_start_at_the_detector_position(tmp_path):
    detector = create_dataset(ImagePositionPatient=[1, 2, 30], ImageOrientationPatient=AXIAL)
    attributes = {"DetectorInformationSequence": [detector], "SpacingBetweenSlices": -4}
    image = nb.read(write_dicom(tmp_path / "a.dcm", VOLUME, **attributes))
    np.testing.assert_array_equal(image.data, VOLUME)
    np.testing.assert_allclose(image.geometry.affine @ (0, 0, 4, 1), (1, 2, 14, 1))


def test_frames_without_positions_are_a_time_series(tmp_path):
    image = nb.read(write_dicom(tmp_path / "a.dcm", VOLUME, FrameTime=40))
    assert (image.axes, image.geometry.time_step, image.geometry.time_unit) == ("TYX", 40, "ms")


@pytest.mark.parametrize("is_sparse", [False, True])
def test_slide_tiles_are_assembled(tmp_path, is_sparse):
    attributes = {"DimensionOrganizationType": "TILED_FULL"}
    order = [0, 1, 2, 3]
    if is_sparse:
        order = [3, 0, 2, 1]
        positions = [
            create_dataset(
                RowPositionInTotalImagePixelMatrix=1 + 6 * (index // 2),
                ColumnPositionInTotalImagePixelMatrix=1 + 8 * (index % 2),
            )
            for index in order
        ]
        groups = [create_dataset(PlanePositionSlideSequence=[item]) for item in positions]
        attributes = {"PerFrameFunctionalGroupsSequence": groups}
    attributes |= {"TotalPixelMatrixRows": 11, "TotalPixelMatrixColumns": 13}
    image = nb.read(write_dicom(tmp_path / "a.dcm", VOLUME[order], **attributes))
    expected = np.block([[VOLUME[0], VOLUME[1]], [VOLUME[2], VOLUME[3]]])[:11, :13]
    np.testing.assert_array_equal(image.data, expected)
    assert (image.axes, image.spacing) == ("YX", (0.8, 0.5))


def test_a_siemens_mosaic_is_refused(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", VOLUME[0], ImageType=["ORIGINAL", "MOSAIC"])
    with pytest.raises(ValueError, match="mosaic"):
        nb.read(path)


def encode_jpeg_lossless(pixels):
    options = {"colorspace": "RGB", "outcolorspace": "RGB"} if pixels.ndim == 3 else {}
    unsigned = pixels.view(f"u{pixels.itemsize}")
    return imagecodecs.jpeg8_encode(
        unsigned, lossless=True, predictor=1, bitspersample=8 * pixels.itemsize, **options
    )


def encode_jpeg_ls(pixels):
    stream = imagecodecs.jpegls_encode(pixels.view(f"u{pixels.itemsize}"))
    return stream[:2] + stream[stream.index(b"\xff\xf7") :]  # DICOM forbids the SPIFF header


@pytest.mark.parametrize(
    "pixels",
    [VOLUME[0], np.int16(VOLUME[0]) - 1024, np.uint8(VOLUME[:3].T).copy()],
    ids=["unsigned", "signed", "rgb"],
)
@pytest.mark.parametrize(
    ("encode", "syntax"),
    [(encode_jpeg_lossless, uid.JPEGLosslessSV1), (encode_jpeg_ls, uid.JPEGLSLossless)],
)
def test_lossless_jpeg_is_decoded_as_gdcm_does(tmp_path, pixels, encode, syntax):
    path = write_dicom(tmp_path / "a.dcm", pixels, encode, syntax)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path))[0], pixels)
    np.testing.assert_array_equal(nb.read(path).data, pixels)
    write_dicom(path, pixels, lambda values: encode(values)[:-20], syntax)
    with pytest.raises(ValueError, match="truncated"):
        nb.read(path)
