"""Series, numbered slices, file discovery and errors, across formats."""

import os
import struct
import sys
import zlib

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_basins as nb
from napari_basins.io.discovery import get_image_name, group_files
from napari_basins.io.formats.registry import FORMATS_BY_SUFFIX
from napari_basins.io.image_file import ImageFile

VOLUME = np.random.default_rng(0).integers(0, 255, (11, 24, 32), np.uint8)


def write_slices(directory, pattern):
    paths = [directory / pattern.format(number) for number in range(1, len(VOLUME) + 1)]
    for path, pixels in zip(paths, VOLUME, strict=True):
        Image.fromarray(pixels).save(path)
    return paths


def test_series_are_listed_and_selected(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for name, size in [("/home/doe/well A1", 2), ("B2", 3)]:
            writer.write(VOLUME[size], metadata={"Name": name, "PhysicalSizeX": size})
    assert [series.name for series in nb.list_series(tmp_path / "a.ome.tif")] == [
        "s0_well_A1",
        "s1_B2",
    ]
    for key in (1, "s1_B2"):
        image = nb.read(tmp_path / "a.ome.tif", series=key)
        np.testing.assert_array_equal(image.data, VOLUME[3])
        assert (image.series, image.spacing) == (1, (1, 3))
    with pytest.warns(UserWarning, match="2 series"):
        assert nb.read(tmp_path / "a.ome.tif").series == 0
    with pytest.raises(ValueError, match="no series 2"):
        nb.read(tmp_path / "a.ome.tif", series=2)


def test_numbered_slices_form_a_volume_in_numeric_order(tmp_path):
    paths = write_slices(tmp_path, "scan2_{}.png")
    for source in (tmp_path, sorted(paths)):
        image = nb.read(source)
        assert image.axes == "ZYX"
        np.testing.assert_array_equal(image.data, VOLUME)
    paths[4].unlink()
    with pytest.raises(ValueError, match=r"missing between scan2_4\.png and scan2_6\.png"):
        nb.read(tmp_path)


def test_slices_are_grouped_by_the_number_after_z(tmp_path):
    stacks = [tuple(write_slices(tmp_path, f"a_z{{:02}}_ch{channel}.tif")) for channel in (0, 1)]
    paths = sorted(tmp_path.iterdir())
    assert group_files(paths, stack_slices=True) == stacks
    assert group_files(paths) == [(path,) for path in paths]
    assert get_image_name(stacks[1], 2) == f"{tmp_path.name}_a_z01_ch1"


@pytest.mark.parametrize("suffix", [*FORMATS_BY_SUFFIX, ".doc"])
@pytest.mark.parametrize("content", [b"", b"not an image" * 100], ids=["empty", "text"])
def test_a_file_of_another_format_is_named(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=f"Cannot read a{suffix}: "):
        nb.read(tmp_path / f"a{suffix}")


def write_volume(path):
    if path.suffix in (".png", ".jpg"):
        Image.fromarray(VOLUME.reshape(-1, 32)).save(path)
    elif path.suffix == ".mrc":
        mrcfile.write(path, np.uint16(VOLUME))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["raw"] = VOLUME
    else:
        nb.write_labels(path, VOLUME, ImageFile.from_array(VOLUME, "ZYX"))


@pytest.mark.parametrize(
    "name",
    [
        "a.png",
        "a.jpg",
        "a.tif",
        "a.ome.tif",
        "a.nii",
        "a.nii.gz",
        "a.nrrd",
        "a.mha",
        "a.mrc",
        "a.h5",
    ],
)
def test_a_truncated_file_is_refused(tmp_path, name):
    write_volume(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    for length in [*range(7, len(content) - 30, len(content) // 23), len(content) - 30]:
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(ValueError, match=f"Cannot read {name}: .*truncated"):
            nb.read(tmp_path / name)


def write_oversized_header(path):
    """Write a small file that declares 2000³ voxels or 60000² pixels."""
    if ".nii" in path.suffixes:
        header = nibabel.Nifti1Header()
        header.set_data_shape((2000,) * 3)
        header.set_data_offset(352)
        with nibabel.openers.Opener(path, "wb") as file:
            file.write(header.binaryblock + bytes(600))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("raw", (2000,) * 3, np.uint8, chunks=True)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, VOLUME[0], compression="zlib", metadata=None)
        with tifffile.TiffFile(path, mode="r+b") as file:
            for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                file.pages.first.tags[name].overwrite(60000)
    else:
        write_volume(path)
        content = path.read_bytes().replace(b"32 24 11", b"2000 2000 2000")
        if path.suffix == ".png":
            chunk = b"IHDR" + struct.pack(">II", 60000, 60000) + content[24:29]
            content = content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]
        elif path.suffix == ".jpg":
            content = content.replace(struct.pack(">HH", 264, 32), struct.pack(">HH", 60000, 60000))
        elif path.suffix == ".mrc":
            content = struct.pack("<3i", 2000, 2000, 2000) + content[12:]
        path.write_bytes(content)


@pytest.mark.parametrize(
    "name", ["a.png", "a.jpg", "a.tif", "a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.mrc", "a.h5"]
)
def test_an_oversized_header_is_refused(tmp_path, name):
    write_oversized_header(tmp_path / name)
    with pytest.raises(ValueError, match=f"Cannot read {name}: .*(declares|exceeds limit)"):
        nb.read(tmp_path / name)


def test_an_image_larger_than_memory_is_refused(tmp_path, monkeypatch):
    write_oversized_header(tmp_path / "a.nii")
    os.truncate(tmp_path / "a.nii", 4 * 2000**3 + 352)  # a sparse file
    monkeypatch.setattr("napari_basins.core.runtime.memory.get_available_bytes", lambda: 100)
    with pytest.raises(MemoryError, match=r"Cannot read a\.nii: .*\(2000, 2000, 2000\)"):
        nb.read(tmp_path / "a.nii")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.nii", "nibabel", "medical"), ("a.czi", "czifile", "microscopy")],
)
def test_a_missing_library_gives_the_install_command(tmp_path, monkeypatch, name, module, extra):
    (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'{module}.*pip install "napari-basins\[{extra}\]"'):
        nb.read(tmp_path / name)
