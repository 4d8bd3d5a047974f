"""The vendor formats that can be written without their instrument; test_zoo.py has the others."""

import json
import struct

import h5py
import mrcfile
import numpy as np

import napari_basins as nb
from napari_basins.io.formats.vendor.dimensions import Level, VendorImage, split_into_series

VOLUME = np.random.default_rng(0).integers(0, 255, (5, 6, 7), np.uint8)


def test_positions_become_named_series():
    pixels = np.stack([VOLUME, VOLUME // 2], axis=1)
    level = Level(dict(zip("TPYX", pixels.shape, strict=True)), lambda box: pixels[*box.values(),])
    image = VendorImage("", [level], pixels.dtype, {"X": 0.5}, position_names=["A1", ""])
    sources = split_into_series([image], "nd2")
    assert [source.name for source in sources] == ["s0_A1", "s1_P1"]
    second = sources[1].read_image()
    assert (second.axes, second.spacing, second.unit) == ("TYX", (1, 0.5), "µm")
    np.testing.assert_array_equal(second.data, VOLUME // 2)


def test_mrc_axis_order_and_unsigned_bytes(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", VOLUME.view(np.int8)) as file:
        file.header.mapc, file.header.maps = 3, 1
        file.voxel_size = (1, 2, 3)
    with (tmp_path / "a.mrc").open("r+b") as file:
        file.seek(152)
        file.write(b"IMOD" + struct.pack("<i", 0))
    image = nb.read(tmp_path / "a.mrc")
    assert (image.axes, image.spacing, image.unit) == ("XYZ", (1, 2, 3), "Å")
    np.testing.assert_array_equal(image.data, VOLUME)


def test_hdf5_images_come_before_labels_and_tables_are_left_out(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"label": VOLUME, "points": np.ones((9, 3)), "volume/data": VOLUME})
        file["volume/data"].attrs["axistags"] = json.dumps({"axes": [{"key": a} for a in "tyx"]})
    names = [series.name for series in nb.list_series(tmp_path / "a.h5")]
    assert names == ["s0_volume_data", "s1_label"]
    assert nb.read(tmp_path / "a.h5", 0).axes == "TYX"
    assert nb.read(tmp_path / "a.h5", 1).is_labels
